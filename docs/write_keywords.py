"""Write tmanom/keywords.py, since an editor reads types from source and runs nothing."""

import json
from dataclasses import fields
from pathlib import Path
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

from tmanom.causes.options import CauseOptions
from tmanom.classifier.options import LabelOptions
from tmanom.detector.methods import METHODS
from tmanom.detector.options import DetectOptions
from tmanom.events.rules.options import RuleOptions
from tmanom.ingest.options import ReadOptions
from tmanom.study.options import EvaluateDetector, EvaluateOptions, SweepDetector, SweepOptions

MODULE = Path(__file__).parents[1] / "tmanom/keywords.py"
HEAD = '''"""The functions' keywords. `make docs` writes this file from the option classes."""

from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Literal, TypeAlias, TypedDict
from zoneinfo import ZoneInfo

import pandas as pd

Source: TypeAlias = pd.DataFrame | str | Path | Sequence[pd.DataFrame | str | Path]
'''
# The groups of options beside those of reading, and the names that the function itself declares.
KEYWORDS = {
    "DetectKeywords": ([DetectOptions, LabelOptions, RuleOptions, CauseOptions], []),
    "SweepKeywords": ([SweepOptions, SweepDetector], ["components"]),
    "EvaluateKeywords": ([EvaluateOptions, EvaluateDetector], []),
    "ClassifyKeywords": ([DetectOptions], ["method"]),
}
# What `option_values.checked` takes in place of text.
BY_METAVAR = {
    "DURATION": "str | timedelta",
    "SIZE": "str | float",
    "SOURCE": "Source",
    "TIME": "str | date",
    "ZONE": "str | ZoneInfo",
    "[EXPORTER=]N": "int | Sequence[str | int]",
}
BY_TYPE = {Path: "str | Path", list[str]: "Sequence[str]"}


def line(field):
    kind = field.type
    if get_origin(kind) in (Union, UnionType):
        [kind] = (member for member in get_args(kind) if member is not NoneType)
    if get_origin(kind) is Literal:
        text = f"Literal{json.dumps(get_args(kind))}"
    else:
        text = BY_METAVAR.get(field.metadata["metavar"]) or BY_TYPE.get(kind) or kind.__name__
    return f"    {field.name}: {text} | None\n"


def typed_dict(name, base, groups, declared=()):
    lines = [
        line(field) for group in groups for field in fields(group) if field.name not in declared
    ]
    return f"\n\nclass {name}({base}, total=False):\n" + "".join(sorted(lines))


def module():
    others = (typed_dict(name, "ReadKeywords", *parts) for name, parts in KEYWORDS.items())
    head = f"{HEAD}MethodName: TypeAlias = Literal{json.dumps(list(METHODS))}\n"
    return head + typed_dict("ReadKeywords", "TypedDict", [ReadOptions]) + "".join(others)


if __name__ == "__main__":
    MODULE.write_text(module(), encoding="utf-8")

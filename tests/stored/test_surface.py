import json
import re
from pathlib import Path

import pytest
from surface import surface

# `options` named **options, which no caller could use. The changelog of 1.1.0 tells of the other.
NEVER_KEPT = {"options", "--sizes defaults to 0.5%-32%"}


@pytest.fixture(scope="module")
def now(tmp_path_factory):
    return surface(tmp_path_factory.mktemp("surface"))


@pytest.mark.parametrize("record", ["surface.json", "v1/surface.json", "v1/offered.json"])
def test_what_the_docs_of_a_release_show_is_still_there(now, record):
    released = json.loads((Path(__file__).parent / record).read_text())
    if record.startswith("v1"):  # these list every attribute of a class, documented or not
        released = {
            part: own for part, own in released.items() if not re.match(r"tmanom\.[A-Z]", part)
        }
    lost = {part: {*facts} - NEVER_KEPT - {*now.get(part, ())} for part, facts in released.items()}
    assert not {part: facts for part, facts in lost.items() if facts}

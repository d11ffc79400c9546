"""`tmanom classify`."""

import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer

from tmanom.classifier.options import Discriminant
from tmanom.cli.shared import Format, Seed, Since, Sources
from tmanom.detector.methods import METHODS
from tmanom.detector.options import DetectOptions, Method
from tmanom.errors import UsageError
from tmanom.files import check_outputs
from tmanom.ingest.options import ReadOptions
from tmanom.options import one_of, option

log = logging.getLogger(__name__)

_PANEL = "The classifier"

Labels = Annotated[
    Path | None,
    typer.Option(
        "--labels",
        metavar="FILE.csv",
        rich_help_panel=_PANEL,
        help="Events from `detect --format csv`, with their labels filled in; or a "
        "monitor's state, for its marks. Default: train on injected incidents.",
    ),
]
Save = Annotated[
    Path | None,
    typer.Option(
        "--save", metavar="FILE.json", rich_help_panel=_PANEL, help="Write the trained model."
    ),
]
Model = Annotated[
    Path | None,
    typer.Option(
        "--model",
        metavar="FILE.json",
        rich_help_panel=_PANEL,
        help="Apply a saved model, and train none.",
    ),
]


# Here --method is the classifier's, so the detector's goes by another name.
@dataclass(frozen=True, kw_only=True)
class Methods(DetectOptions):
    """The classifier."""

    method: Discriminant | None = option(  # type: ignore[assignment]
        None, "The classifier: lda or mvda. Default: lda.", "NAME"
    )
    detector: Method = option("cca", f"The --method of detect: {one_of(METHODS)}.", "NAME")


def command(
    *,
    sources: Sources,
    options: Methods,
    reading: ReadOptions,
    labels: Labels = None,
    save: Save = None,
    model: Model = None,
    since: Since = None,
    seed: Seed = 0,
    output_format: Format = "table",
) -> None:
    """Learn what your events were, and name new ones.

    \b
    tmanom classify traffic.parquet --method mvda
    tmanom classify traffic.parquet --labels events.csv --save labels.json
    tmanom classify traffic.parquet --model labels.json --format csv
    """
    from tmanom.classifier.job import apply_classifier, train_classifier
    from tmanom.classifier.label_file import read_labels
    from tmanom.classifier.model import Classifier
    from tmanom.output.classification import describe_training, print_classification
    from tmanom.output.events import events_csv
    from tmanom.output.records import json_text
    from tmanom.pipeline import load

    given = asdict(options)
    method, given["method"] = given["method"], given.pop("detector")
    detection = DetectOptions(**given)
    if model and (method or labels or save):
        raise UsageError(
            "--model applies a saved model, and --method, --labels and --save train one. "
            "To write a model, name it with --save."
        )
    check_outputs({"--save": save}, [*sources, labels, *vars(reading).values()])
    saved = Classifier.load(model) if model else None
    labelled = read_labels(labels, reading) if labels else None
    traffic, settings, start = load(sources, reading, detection, since)
    if saved:
        result = apply_classifier(traffic, settings, saved, start)
    else:
        result = train_classifier(
            traffic, settings, start, method=method or "lda", labels=labelled, seed=seed
        )
    if save:
        result.classifier.save(save)
        log.info("Wrote %s. Give it to detect or monitor with --model.", save)
    if output_format == "table":
        print_classification(result, settings.zone)
    elif output_format == "json":
        print(json_text(result.record()), end="")
    else:
        print(events_csv(result.events), end="")
        if result.validation:
            log.info("%s", describe_training(result, result.validation))

"""Fill a template from `templates/` and write it as one file that needs no network."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tmanom.files import atomic_path
from tmanom.output.terminal import printable
from tmanom.traffic.quantities import format_duration, format_rate


def write_page(path: Path, template: str, **values: object) -> None:
    """Templates extend `base.html`. Every value is escaped, but for the markup of `inline_svg`."""
    page = _environment().get_template(template).render(**values)
    with atomic_path(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="backslashreplace")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"rate": format_rate, "duration": format_duration, "percent": _percent}
    environment.filters["sentence"] = _sentence
    # By its hash, a page's policy lets this script run and no other.
    script = (Path(__file__).parent / "templates/page.js").read_text(encoding="utf-8")
    environment.globals |= {
        "version": version("tmanom"),
        "script": Markup(script),
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
    }
    return environment


def _percent(share: float | None, digits: int = 0) -> str:
    return "\N{EN DASH}" if share is None else f"{share:.{digits}%}"


def _sentence(text: str) -> Markup:
    """A browser would break a line within the arrow of `A->B`, and never after it."""
    return Markup('<span class="nowrap">-&gt;</span><wbr>').join(printable(text).split("->"))

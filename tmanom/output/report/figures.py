"""Matplotlib figures as inline SVG, in which users' text stays text."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

INK, MUTED, RULE = "#1c2430", "#5d6877", "#e2e6ec"
# Told apart with the common kinds of colour blindness too.
BLUE, RED, AMBER, GREEN, PURPLE, GREY = COLOURS = (
    "#1f63b5", "#cf3a27", "#e09c12", "#13876b", "#9a5bb0", "#7b8694",
)  # fmt: skip
PAGE_WIDTH = 11.0  # inches, at which a figure's text is as large as a table's
_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, and it has fonts for every script
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": INK,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.edgecolor": GREY,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
}


@contextmanager
def drawing(height: float, width: float = PAGE_WIDTH) -> Iterator[Figure]:
    """An empty figure in the pages' style. Draw on it and call `inline_svg` inside the block.

    Mathtext is off, so give a log axis a plain formatter: `axis.set_major_formatter("{x:g}")`
    and `axis.set_minor_formatter("")`. Pass users' text through `printable`.
    """
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield Figure(figsize=(width, height), layout="constrained")


def inline_svg(figure: Figure, description: str) -> Markup:
    """`description` is for screen readers. It also seeds the ids, so vary it within a page."""
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": ascii(description)}):
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    box, body = re.split(r'<svg [^>]*viewBox="([^"]*)"[^>]*>', text.getvalue(), maxsplit=1)[1:]
    body = re.sub(r'<g id="[^"]*"', "<g", re.sub(r">\n *<", "><", body))
    opening = Markup('<svg class="plot" viewBox="{}" role="img" aria-label="{}">')
    return opening.format(box, description) + Markup(body)

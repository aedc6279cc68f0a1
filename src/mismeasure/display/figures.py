"""The look of every plot. Importing this loads Matplotlib."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from mismeasure.data.errors import check_choice, quoted
from mismeasure.data.io.output import AnyPath, whole_file

# The Okabe-Ito colours, which stay apart under colour blindness.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
)
COLOURS = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, "#000000")
MARKERS = ("o", "^", "s", "D", "v", "P", "X")
GREY, INK = "#B0B5BA", "#333333"
IMAGE_FORMATS = (".png", ".svg", ".pdf")

STYLE: dict[Any, Any] = {
    "axes.edgecolor": INK,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "figure.titlesize": 12,
    "font.size": 9.5,
    "legend.frameon": False,
    "savefig.dpi": 130,
    # A dollar sign in a column's name is not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
}


class Plot(Figure):
    """A figure that keeps its style whenever it is drawn, and shows itself in a notebook."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.rc_context(STYLE):
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(width: float = 7.0, height: float = 4.2) -> Plot:
    """An empty figure, in inches. It does not touch pyplot's global state."""
    return Plot(figsize=(width, height), layout="constrained")


def draw(plot: Callable[..., Figure], **options: Any) -> Figure:
    with mpl.rc_context(STYLE):
        return plot(**options)


def plain_ticks(axis: Axis) -> None:
    """Label a log axis 0.1, 10, 1k, 1M: Matplotlib's own labels for it are mathematics."""

    def label(value: float, _: int) -> str:
        for size, suffix in [(1e9, "bn"), (1e6, "M"), (1e3, "k")]:
            if size <= abs(value) < 1e12:
                return f"{value / size:g}{suffix}"
        return f"{value:g}"

    axis.set_major_formatter(FuncFormatter(label))
    axis.set_minor_formatter(NullFormatter())


def save_figure(figure: Figure, path: AnyPath, source: Path | None = None) -> None:
    check_choice(f"The ending of {quoted(path, 200)}", Path(path).suffix.lower(), IMAGE_FORMATS)
    with whole_file(path, [source]) as scratch:
        figure.savefig(scratch)

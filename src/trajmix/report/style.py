"""How every figure looks and is saved. Nothing here changes matplotlib's global settings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from pathlib import Path
from textwrap import wrap
from typing import Any, NamedTuple, cast

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from trajmix.data.write import PathLike, atomic_path
from trajmix.errors import TrajmixError
from trajmix.report.words import printable

INK, GREY, FAINT = "#1f2328", "#6a7078", "#e6e8eb"
WIDTH, HEIGHT = 6.5, 3.9  # inches: the text width of a page
DPI = 300
# Without their dates, the same figure is the same file.
FORMATS: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}

# Okabe and Ito's colours, then Paul Tol's. No twenty colours are distinct to every eye, or in grey,
# so each class has its own marker too, and neighbours differ in their dashes.
_COLOURS = """
    #0072b2 #d55e00 #009e73 #cc79a7 #332288 #e69f00 #56b4e9 #882255 #999933 #222222
    #44aa99 #aa4499 #117733 #cc6677 #6699cc #997700 #661100 #888888 #ee3377 #004488
""".split()  # noqa: SIM905
_MARKERS = [*"os^DvPX<>*phdH8", (4, 1, 0), (3, 1, 0), (6, 1, 0), (4, 1, 45), (3, 1, 180)]
_DASHES = [(), (4, 1.5), (5, 1.3, 1, 1.3), (1, 1.2), (8, 2), (4, 1.2, 1, 1.2, 1, 1.2), (2.2, 2.2)]
_OTHER_SCRIPTS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS")
_SAVING: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "trajmix", "pdf.fonttype": 42}
_DRAWING: dict[Any, Any] = {
    "text.usetex": False,
    "text.parse_math": True,  # which is what turns the escape of `literal` back into a dollar sign
    "text.color": INK,
    "font.size": 10.5,
    "figure.facecolor": "white",
    "figure.labelsize": "medium",
    "axes.facecolor": "white",
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed place spares a measurement of every axis
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 7),
    "grid.color": FAINT,
    "legend.frameon": False,
    "legend.fontsize": 10,
    "legend.handlelength": 2.8,
    "lines.linewidth": 1.8,
    "lines.markersize": 5.5,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in {"color": GREY, "labelcolor": INK}.items()},
}


class Look(NamedTuple):
    """What tells one class, or one series, from the others."""

    color: str
    marker: Any
    linestyle: Any

    @property
    def line(self) -> dict[str, Any]:
        """Keywords of `Axes.plot` for a line alone."""
        return {"color": self.color, "linestyle": self.linestyle}

    @property
    def points(self) -> dict[str, Any]:
        """For markers alone."""
        return {"color": self.color, "marker": self.marker, "linestyle": "none"}

    @property
    def both(self) -> dict[str, Any]:
        return self._asdict()


def look(place: int) -> Look:
    """Of the class at this place, counted from 0."""
    dashes = _DASHES[place % len(_DASHES)]
    return Look(_COLOURS[place % len(_COLOURS)], _MARKERS[place % len(_MARKERS)], (0, dashes) if dashes else "-")


def literal(text: object, width: int | None = None) -> str:
    """Text that matplotlib draws as it is, and never as mathematics. With `width`, on at most three such lines."""
    plain = printable(text)
    if width is not None and len(plain) > width:
        plain = "\n".join(wrap(plain, width, max_lines=3, placeholder=" …"))
    return plain.replace("$", r"\$")


@cache
def _fonts() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return ["DejaVu Sans", *(name for name in _OTHER_SCRIPTS if name in installed), "sans-serif"]


@contextmanager
def styled() -> Iterator[None]:
    """The house style, for what is drawn inside. It also serves as a decorator: `@styled()`."""
    with mpl.rc_context(_DRAWING | {"font.family": _fonts()}):
        yield


def figure(width: float = WIDTH, height: float = HEIGHT) -> Figure:
    """A figure that pyplot does not know of: it opens no window and needs no closing. Call it within `styled`."""
    return Figure((width, height), layout="constrained")


def axes(ax: Axes | None, width: float = WIDTH, height: float = HEIGHT) -> Axes:
    """The user's axes, or new ones that `pyplot.show` and notebooks will display."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[object], title: str | None = None) -> None:
    """To the right of the axes, where it can hide nothing."""
    texts = [literal(label, 26) for label in labels]
    size = 10 if len(texts) <= 12 else 7.5
    ax.legend(handles, texts, title=title, loc="upper left", bbox_to_anchor=(1, 1), alignment="left", fontsize=size)


def render(drawn: Figure, suffix: str) -> bytes:
    """The figure as "png", "svg" or "pdf". In the last two its text can be searched and edited."""
    buffer = BytesIO()
    with styled(), mpl.rc_context(_SAVING):
        drawn.savefig(buffer, format=suffix, dpi=DPI, metadata=FORMATS[suffix])
    return buffer.getvalue()


def freeze(drawn: Figure) -> None:
    """Lay the figure out once and for all. Otherwise every save lays it out again and draws it twice."""
    if (engine := drawn.get_layout_engine()) is not None:
        with styled():
            engine.execute(drawn)
        with mpl.rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
            drawn.set_layout_engine(None)


def save(drawn: Figure | Axes | Sequence[Axes], path: PathLike) -> None:
    """Save a figure, or the figure of some axes, as PNG (300 dots an inch), SVG or PDF, by the suffix of `path`."""
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in FORMATS:
        raise TrajmixError(f'A figure cannot be saved as "{path}". End the name in .png, .svg or .pdf.')
    owner = drawn if isinstance(drawn, Figure | Axes) else drawn[0]
    with atomic_path(path) as partial:
        partial.write_bytes(render(cast(Figure, owner.get_figure(root=True)), suffix))

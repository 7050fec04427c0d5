"""What all Matplotlib figures share."""

import io
import threading
import warnings
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text

from aml.plots.colours import GRID_COLOUR, LIGHT, Theme
from aml.plots.matplotlib_renderer.fonts import find_font_families, replace_missing_glyphs
from aml.plots.text import escape_matplotlib_text, fit_text

CHARACTERS_PER_INCH = 13.0  # at 9 points
_METADATA_WITHOUT_DATE: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_RC_PARAMS_LOCK = threading.Lock()  # rcParams are global, and shared by the app's threads


class ThemedFigure(Figure):
    """A figure that finds fonts for its text, and never draws a placeholder for a missing glyph."""

    theme = LIGHT

    def draw(self, renderer: RendererBase) -> None:
        texts = {t: t.get_text() for t in self.findobj(Text) if not t.get_text().isascii()}
        is_svg = self.canvas.get_default_filetype() == "svg"
        stays_text = is_svg and matplotlib.rcParams["svg.fonttype"] == "none"
        for text, content in texts.items():
            text.set_fontfamily(find_font_families(content))
            text.set_text(content if stays_text else replace_missing_glyphs(content))
        with warnings.catch_warnings():
            if stays_text:  # it is drawn with the reader's fonts
                warnings.filterwarnings("ignore", "Glyph .* missing from")
            super().draw(renderer)
        for text, content in texts.items():
            text.set_text(content)


def create_figure(
    width: float,
    height: float,
    title: str,
    theme: Theme = LIGHT,
    *,
    has_manual_layout: bool = False,
) -> ThemedFigure:
    """With `has_manual_layout`, axes come from `add_axes_at`, and the layout pass is skipped."""
    layout: Any = "none" if has_manual_layout else "constrained"
    figure = ThemedFigure(figsize=(width, height), layout=layout, facecolor=theme.background)
    figure.theme = theme
    title_position = {"y": 1 - 0.3 / height, "va": "center"} if has_manual_layout else {}
    title = fit_text(title, 0.72 * CHARACTERS_PER_INCH * width, 2)
    figure.suptitle(
        escape_matplotlib_text(title), fontsize=12, color=theme.foreground, **title_position
    )
    return figure


def add_axes_at(
    figure: Figure,
    left: float,
    top: float,
    width: float,
    height: float,
    projection: str | None = None,
) -> Axes:
    """In inches, from the figure's top left corner."""
    figure_width, figure_height = figure.get_size_inches()
    return figure.add_axes(
        (
            left / figure_width,
            1 - (top + height) / figure_height,
            width / figure_width,
            height / figure_height,
        ),
        projection=projection,
    )


def get_theme(axes: Axes) -> Theme:
    return getattr(axes.figure, "theme", LIGHT)


def style_axes(axes: Axes, x_title: str, y_title: str, title: str = "") -> Axes:
    foreground = get_theme(axes).foreground
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(foreground)
    axes.grid(color=GRID_COLOUR, linewidth=0.5)
    axes.tick_params(colors=foreground, labelsize=9)
    axes.set(axisbelow=True, facecolor="none")
    axes.set_xlabel(escape_matplotlib_text(x_title), color=foreground)
    axes.set_ylabel(escape_matplotlib_text(y_title), color=foreground)
    axes.set_title(escape_matplotlib_text(title), fontsize=10, color=foreground, y=1)
    return axes


def render_figure(figure: Figure, file_format: str = "png", dpi: int = 200) -> bytes:
    """As `png`, `svg` or `pdf`. The same figure gives the same bytes, and SVG's text is text."""
    buffer = io.BytesIO()
    with _RC_PARAMS_LOCK, matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "aml"}):
        figure.savefig(
            buffer, format=file_format, dpi=dpi, metadata=_METADATA_WITHOUT_DATE.get(file_format)
        )
    return buffer.getvalue()

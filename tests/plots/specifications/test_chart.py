import pytest

from aml.plots.matplotlib_renderer.charts import draw_chart
from aml.plots.plotly_renderer.charts import render_panel
from aml.plots.specifications.chart import Chart, Panel, Series


@pytest.mark.parametrize(
    "ends", [(0.7, 1.6), (20, 60), (5, 4000), (3e-7, 0.4), (1e-30, 1e9), (3, 3)]
)
def test_log_tick_labels_include_the_exponent(ends):
    pane = Panel("", "x", "y", [Series("", [1, 2], ends)], log="y")
    axes, plotly = draw_chart(Chart("", [pane])).axes[0], render_panel(pane).layout.yaxis
    labels = [label.get_text() for label in axes.get_yticklabels(which="both")]
    assert labels == [*plotly.ticktext]
    assert 3 <= len(labels) <= 9
    lowered = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789", ",")
    for label, place in zip(labels, axes.get_yticks(), strict=True):
        if label[-1] in "⁰¹²³⁴⁵⁶⁷⁸⁹":
            label = label.replace("×10", "e") if "×" in label else "1e" + label[2:]
        assert float(label.translate(lowered)) == pytest.approx(place, abs=0, rel=1e-9)


@pytest.mark.parametrize(("x", "step"), [([2, 3, 5], 1), ([2, 300], None), ([2.0, 2.5], None)])
def test_short_integer_axis_has_integer_ticks(x, step):
    assert render_panel(Panel("", "Qubits", "y", [Series("", x, x)])).layout.xaxis.dtick == step

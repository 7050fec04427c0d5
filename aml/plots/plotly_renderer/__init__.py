"""Draw specifications as Plotly figures."""

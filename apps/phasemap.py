"""`streamlit run apps/phasemap.py` is the same as `aml app`."""

from aml.app.navigation import show_app

show_app()

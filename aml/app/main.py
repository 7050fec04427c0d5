"""The script that `aml app` gives to Streamlit."""

from aml.app.navigation import show_app

show_app()

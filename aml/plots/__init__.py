"""Figures, shared by the command line and the app. None of them needs a display."""

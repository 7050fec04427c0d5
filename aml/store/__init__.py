"""A run on disk: the database, its events, its plan, and migrations from earlier formats."""

"""Format results as tables, text and figures, and write them to files."""

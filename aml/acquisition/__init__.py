"""Choose the next sites from a phase map, and decide when to stop."""

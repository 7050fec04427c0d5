"""Crystal structures: candidates, built-in types and their powder lines."""

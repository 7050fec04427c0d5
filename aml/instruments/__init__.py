"""What answers "measure this site"."""

"""Learn phases from the scans, without candidates."""

"""Read users' files in four stages: discovery, parsing, site matching and resampling."""

"""Tables of compositions, labels, properties, priors and features."""

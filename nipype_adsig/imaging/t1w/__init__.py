"""From a T1-weighted scan to its regions, its quality and the size of its head."""

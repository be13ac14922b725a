"""The quality of a T1-weighted scan, and the size of its head."""

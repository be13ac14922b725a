"""Local image descriptors of one scan's region."""

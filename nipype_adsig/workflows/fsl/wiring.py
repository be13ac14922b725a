"""Shorthand for connecting nodes."""


def same(*fields: str) -> list[tuple[str, str]]:
    """Connections between outputs and inputs of one name."""
    return [(field, field) for field in fields]

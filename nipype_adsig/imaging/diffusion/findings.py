"""Gathering the quality measures and flags of several steps."""

from collections.abc import Mapping

Findings = dict[str, float | str]


def merge_findings(*parts: Mapping[str, float | str]) -> Findings:
    """All the measures, a later one in place of an earlier one of its name, and every flag once."""
    merged = {name: value for part in parts for name, value in part.items() if name != "flags"}
    flags = dict.fromkeys(flag for part in parts for flag in str(part.get("flags", "")).split("; ") if flag)
    return merged | ({"flags": "; ".join(flags)} if flags else {})

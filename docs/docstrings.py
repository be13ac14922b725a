"""Lets mkdocstrings show the parts of our docstrings that are not Markdown."""

import re
from typing import Any

import griffe

_ROLE = re.compile(r":\w+:`[~.]*([\w.]+)`")
_FIELDS = re.compile(r"^(?:Inputs|Outputs)\n-+\n(?:.+\n?)+", re.MULTILINE)


def _as_list(section: re.Match[str]) -> str:
    """A workflow's fields, each with its indented text, as a list."""
    heading, rule, fields = section[0].split("\n", 2)
    items = [field.partition("\n") for field in re.split(r"\n(?! )", fields.strip())]
    return "\n".join([heading, rule, *(f"- `{names}`: {' '.join(text.split())}" for names, _, text in items), ""])


class Markdown(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = _FIELDS.sub(_as_list, _ROLE.sub(r"`\1`", obj.docstring.value))

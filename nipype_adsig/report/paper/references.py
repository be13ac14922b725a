"""The methods paragraph's references as BibTeX."""

import re
from collections.abc import Mapping

_AUTHOR = r"[^.,:;]+ [A-Z]{1,3}"
_CITATION = re.compile(
    rf"(?:(?P<author>{_AUTHOR}(?:, {_AUTHOR})*(?:, et al)?)\. )?(?P<title>.+?)\. "
    r"(?P<venue>[^.]*?),? ?(?:(?P<year>(?:19|20)\d\d)(?:;(?P<volume>[\w ]+))?(?::(?P<pages>[\w-]+))?\.)? ?"
    r"(?:doi:(?P<doi>\S+)\.)?"
)
_SPECIAL = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_SPECIAL |= {"{": r"\textbraceleft{}", "}": r"\textbraceright{}"} | {sign: f"\\{sign}" for sign in "&%$#_"}


def _escaped(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(_SPECIAL))


def _author(name: str) -> str:
    family, _, initials = name.rpartition(" ")
    return "others" if name == "et al" else f"{_escaped(family)}, {'. '.join(initials)}."


def _entry(key: str, citation: str) -> str:
    """A citation in Vancouver style is taken apart; any other stays whole, as a note."""
    kind = "misc"
    fields = {"note": _escaped(citation)}
    if (found := _CITATION.fullmatch(citation)) and (found["year"] or found["doi"]):
        parts = found.groupdict("")
        kind = "misc" if not parts["venue"] else "article" if parts["volume"] or parts["doi"] else "inproceedings"
        fields = {
            "author": " and ".join(map(_author, filter(None, parts["author"].split(", ")))),
            "title": f"{{{_escaped(parts['title'])}}}",
            "journal" if kind == "article" else "booktitle": _escaped(parts["venue"]),
        } | {name: parts[name] for name in ("year", "volume", "pages")}
        fields["doi"] = re.sub(r"[{}\\]", "", parts["doi"])
    return f"@{kind}{{{key},\n" + "".join(f"  {name} = {{{text}}},\n" for name, text in fields.items() if text) + "}\n"


def bibliography(references: Mapping[str, str]) -> str:
    return "\n".join(_entry(key, citation) for key, citation in references.items())

"""What the text in a table's cells means: numbers and categories, however they are written."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

import pandas as pd

from nipype_adsig.errors import InputError

_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
# With points for decimals, then with commas. A space or an apostrophe groups thousands in either.
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,' ]\d{3})+(\.\d+)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' ]\d{3})+(,\d+)?"),
}
_SYNONYMS = {
    spelling: spellings.split()[0]
    for spellings in (
        "yes y true",
        "no n false",
        "left l",
        "right r",
        "positive pos",
        "negative neg",
        "male m",
        "female f",
    )
    for spelling in spellings.split()
}


def words(name: str) -> set[str]:
    """
    >>> sorted(words("LeftHippoVol_z2"))
    ['hippo', 'left', 'vol', 'z']
    """
    return {
        part.casefold() for part in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\N{GREEK CAPITAL LETTER DELTA}", name)
    }


def name_parts(name: str) -> list[str]:
    """The words and numbers of a name, in their order.

    >>> name_parts("LeftHippoVol_24m"), name_parts("hippocampus_left_AxD")
    (['left', 'hippo', 'vol', '24', 'm'], ['hippocampus', 'left', 'axd'])
    """
    return [part.casefold() for part in re.findall(r"AxD|MDt|FAt|SUVr|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W_]", name)]


def _tidy(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", text).translate(str.maketrans("\u2212\u2013\u2019", "--'"))


def _read(text: str, decimal_mark: str) -> float | None:
    if _GROUPED[decimal_mark].fullmatch(text):
        text = re.sub(rf"[^-+\d{decimal_mark}]", "", text)
    elif not (_PLAIN.fullmatch(text) and (decimal_mark == "." or "." not in text)) and not (
        decimal_mark == "," and _WITH_COMMA.fullmatch(text)
    ):
        return None
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else None


def number(text: str) -> float | None:
    """One cell by itself, in which a lone comma is taken to mark decimals."""
    text = _tidy(text)
    if _PLAIN.fullmatch(text):
        return value if math.isfinite(value := float(text)) else None
    return read if (read := _read(text, ",")) is not None else _read(text, ".")


def without_years(text: str) -> str:
    """BIDS has written the oldest as 89+, and DICOM writes 074Y."""
    return re.sub(r"(?i)(?<=\d)(\+| ?(y|yrs?|years))$", "", text)


def plain_numbers(texts: Collection[str]) -> list[float] | None:
    """The quick way, for a column that holds nothing but digits, signs and points."""
    if re.search(r"[^-+.\deE]", "".join(texts)):
        return None
    try:
        values = list(map(float, texts))
    except ValueError:
        return None
    return values if all(map(math.isfinite, values)) else None


def _numbers(texts: dict[str, str], where: str) -> dict[str, float | None]:
    """One decimal mark must serve the whole column."""
    if (plain := plain_numbers(texts.values())) is not None:
        return dict(zip(texts, plain, strict=True))
    points = {text: _read(tidy, ".") for text, tidy in texts.items()}
    with_comma = next((text for text, tidy in texts.items() if "," in tidy and number(tidy) is not None), None)
    if with_comma is None:
        return points
    commas = {text: _read(tidy, ",") for text, tidy in texts.items()}
    numeric = [text for text in texts if points[text] is not None or commas[text] is not None]
    fitting = [reading for reading in (points, commas) if all(reading[text] is not None for text in numeric)]
    if len(fitting) != 1:
        raise InputError(
            f"{where}: the comma in {with_comma!r} could mark decimals or "
            "thousands; save the numbers with a decimal point and no thousands separator"
        )
    return fitting[0]


def settled_numbers(columns: Mapping[str, Collection[str]]) -> dict[str, dict[str, str]]:
    """Numbers that fit both decimal marks, written plainly, if the table's other columns agree on the mark.

    >>> settled_numbers({"age": ["70,5"], "thickness": ["2,951"]}), settled_numbers({"age": ["70.5"], "icv": ["1,344"]})
    ({'thickness': {'2,951': '2.951'}}, {'icv': {'1,344': '1344'}})
    """
    if not any("," in text and number(text) is not None for texts in columns.values() for text in texts):
        return {}
    readings = {}
    for name, texts in columns.items():
        numeric = [text for text in texts if number(text) is not None]
        by_mark = {mark: {text: _read(_tidy(text), mark) for text in numeric} for mark in ".,"}
        readings[name] = {mark: values for mark, values in by_mark.items() if None not in values.values()}
    marks = {mark for fitting in readings.values() if len(fitting) == 1 for mark in fitting}
    if len(marks) != 1:
        return {}
    mark = marks.pop()
    settled = {}
    for name, fitting in readings.items():
        values = fitting.get(mark, {})
        with_comma = any("," in text for text in values)
        # 2.951 may be pasted from a program, so a point marks thousands only beside 985 or 1.344.000.
        grouped = mark == "," and any(re.fullmatch(r"\d{3}|\d+(\.\d+){2,}", text) for text in values)
        if (with_comma and len(fitting) == 2) or (grouped and not with_comma and any("." in text for text in values)):
            settled[name] = {text: f"{value:.15g}" for text, value in values.items()}
    return settled


def typed_column(cells: pd.Series, source: object) -> pd.Series:
    """Numbers if the cells are numbers, with points or decimal commas; else categories. A mixture is refused."""
    where = f"{source}, column {cells.name!r}"
    listed = cells.tolist()
    texts = {text: _tidy(text) for text in listed if isinstance(text, str)}
    if texts and all(tidy.endswith("%") for tidy in texts.values()):
        texts = {text: tidy[:-1].rstrip() for text, tidy in texts.items()}
    values = _numbers(texts, where)
    unread = [text for text, value in values.items() if value is None]
    if not unread:
        return pd.Series([values.get(text, math.nan) for text in listed], cells.index, float, cells.name)
    if {category_key(text) for text in texts} <= {"yes", "no", "0", "1"} or (
        len(unread) == len(texts) and not all(re.fullmatch(r"[-+\d][\d.,'\s]*%?", tidy) for tidy in texts.values())
    ):
        return categories(cells)
    raise InputError(
        f"{where}: {unread[0]!r} is not a plain number, as the others are; "
        "write the column in one way, or name the value with --missing if it stands for a missing one"
    )


def category_key(text: str) -> str:
    """What the spellings of one category have in common.

    >>> category_key("Site A") == category_key("site_a"), category_key("Y") == category_key("yes.")
    (True, True)
    >>> category_key("01") == category_key("1.0"), category_key("A+") == category_key("A-")
    (True, False)
    """
    if (value := number(text)) is not None:
        return f"{value:.15g}"
    key = _tidy(text).casefold().rstrip(".")
    key = re.sub(r"(?<=[^\W\d_])[\s_-]+(?=\w)|(?<=\d)[\s_-]+(?=[^\W\d_])", "", key)
    return _SYNONYMS.get(key, " ".join(key.split()))


def respellings(texts: Iterable[object]) -> dict[str, str]:
    """For each category that is written in several ways, the commonest way, by the others."""
    counts = Counter(text for text in texts if isinstance(text, str))
    keys = {text: category_key(text) for text in sorted(counts)}
    if {"yes", "no"} & set(keys.values()) and set(keys.values()) <= {"yes", "no", "0", "1"}:
        keys = {text: {"1": "yes", "0": "no"}.get(key, key) for text, key in keys.items()}
    spellings = defaultdict(list)
    for text, key in keys.items():
        spellings[key].append(text)
    usual = {key: max(own, key=lambda text: (number(text) is None, counts[text])) for key, own in spellings.items()}
    return {text: usual[key] for text, key in keys.items() if text != usual[key]}


def categories(cells: pd.Series) -> pd.Series:
    """Text in which each category has one spelling."""
    usual = respellings(cells)
    return pd.Series([usual.get(text, text) for text in cells], cells.index, object, cells.name)

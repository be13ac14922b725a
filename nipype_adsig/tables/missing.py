"""Telling the numbers and words that stand for a missing value from measurements.

A column's role says what it can hold. Only where it does not are codes told by how far they lie from the other values.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nipype_adsig.core.columns import Role
from nipype_adsig.tables.cells import category_key, number, plain_numbers, without_years, words
from nipype_adsig.tables.columns.possible_values import ENOUGH_VALUES, impossible_sizes, outside_limits
from nipype_adsig.tables.columns.roles import role_of
from nipype_adsig.tables.io import column_key

# ADNI and AIBL use -1 and -4; NACC adds -4.4, and 8s and 9s to the width of the field.
_SMALL = {-1, -2, -3, -4, -4.4, -5, -6, -7, -8, -9}
_NINES = {99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 9999.99, 9999.999, 99999, 999999, 9999999, 99999999}
_LARGE = _NINES | {77, 88, 88.8, 88.88, 95, 96, 97, 98, 555, 666, 777, 888, 888.8, 995, 996, 997, 998, 7777, 8888, 9998}
_FAR = _LARGE | {-code for code in _LARGE} | {-100, -1000, -32768}
_CODES = _FAR | _SMALL
_CANDIDATES = _CODES | {9}
# NACC fills the field of an MRI measure with 8s or 9s, as in 8.8888 and 9999.999.
_FILLED_FIELD = re.compile(r"8{1,4}\.8{3,4}(?<=.{6})|9{1,4}\.9{3,4}(?<=.{6})")
_WORDS = {"missing", "unknown", "unk", "none", "nd", "nk", "na", "x", "notdone", "notavailable", "notapplicable", ""}
_ALWAYS_MISSING = {"missing", "notavailable"}
_SIGNED = {
    *("z", "zscore", "zscores", "change", "delta", "\N{GREEK SMALL LETTER DELTA}", "diff", "difference", "slope"),
    *("resid", "residual", "centered", "centred", "standardized", "standardised", "gap", "offset", "asymmetry"),
    *("decline", "gain", "loss", "days", "log", "centiloid", "centiloids", "chg", "trend"),
}


@dataclass
class _Column:
    """A column whose possible values are not known. ``counts`` has each number with how often it occurs."""

    name: str
    counts: Counter[float]

    def __post_init__(self) -> None:
        self.words = words(self.name)
        self.rest = np.array([value for value in self.counts.elements() if value not in _FAR and value not in _SMALL])
        steps = sum(code in self.counts for code in (-2, -3, -5, -6))
        self.whole = bool((self.rest % 1 == 0).all())
        counts_down = steps and self.whole and (self.rest <= 3).any()
        named = self.words & _SIGNED or re.match(r"d[A-Z_]", self.name)
        self.signed = bool(named or (self.rest < 0).any() or counts_down)

    def is_small_code(self, code: float, seen: bool) -> bool:
        """Whether a small negative number cannot be a value; ``seen`` if it is a code in another column."""
        rest = self.rest
        if self.signed:
            return bool(rest.size >= ENOUGH_VALUES and rest.min() - code > 3 * np.ptp(rest) > 0)
        if rest.size and rest.min() > -5 * code:
            return True
        if rest.size < ENOUGH_VALUES or set(self.counts) == {-1, 1}:
            return False
        # A count that runs 2, 1, 0, -1 may well be a change.
        return seen or not (self.whole and rest.min() == 0 and -1 in self.counts)

    def is_far_code(self, code: float, seen: bool) -> bool:
        """Whether a number such as 999 lies too far from all the others to be one of them."""
        rest, count = self.rest, self.counts[code]
        if code < 0 and not (rest < 0).any() and (code <= -999 or (rest.size >= ENOUGH_VALUES and not self.signed)):
            return True
        if rest.size < ENOUGH_VALUES:
            return False
        low = rest.min()
        high = rest.max()
        gap = max(low - code, code - high)
        spread = high - low
        if gap <= 0:
            return False
        usual = abs(code) in _NINES
        piled = usual and count > max(2, 2 * np.unique(rest, return_counts=True)[1].max())
        if piled and (abs(code) > 100 or code < low or gap > spread / 6):  # A percentile's ceiling is 99.
            return True  # Measurements do not pile up on one value outside the range of the others.
        if 0 < code < low:
            return bool(usual and code < low / 10 and high < 10 * low)
        if count > 1 or seen or (usual and abs(code) > 100):
            return bool(gap > spread and abs(code) > 1.5 * max(-low, high))
        return bool((usual or abs(code) > 500) and gap > spread and abs(code) > 2 * max(-low, high))

    def odd_nine(self) -> set[float]:
        """The 9 among the answers of a question of yes or no."""
        answers = set(self.rest.tolist()) in ({0, 1, 9}, {1, 2, 9})
        return {9} if answers and not self.signed and self.counts[9] > 1 else set()

    def codes(self, seen: Collection[float] = ()) -> set[float]:
        small = {code for code in _SMALL.intersection(self.counts) if self.is_small_code(code, code in seen)}
        far = {code for code in _FAR.intersection(self.counts) if self.is_far_code(code, code in seen)}
        return small | far | self.odd_nine()


def named_missing(name: str, texts: Collection[str], given: Sequence[str]) -> set[str]:
    """The cells that ``--missing VALUE`` or ``--missing COLUMN=VALUE`` names."""
    rules = [rule.rpartition("=") for rule in given]
    keys = {category_key(value) for column, _, value in rules if column_key(column) in ("", column_key(name))}
    return {text for text in texts if category_key(text) in keys} if keys else set()


def _by_role(name: str, counts: Counter[float]) -> set[float] | None:
    """The values that the column's role rules out, or None if it does not say."""
    elements = list(counts.elements())
    values = np.array(elements, float)
    is_code = np.fromiter(map(_CODES.__contains__, elements), bool)
    if (outside := outside_limits(name, values, is_code)) is not None:
        return set(values[outside].tolist())
    codes = set[float]()
    if is_code.any() and role_of(name) in (Role.BRAIN_MEASURE, Role.HEAD_SIZE):
        column = _Column(name, counts)
        codes = {code for code in _FAR.intersection(counts) if column.is_far_code(code, seen=False)}
    kept = ~np.fromiter(
        map(codes.__contains__, elements), bool
    )  # Most of a column may be codes, and its median then one of them.
    impossible = impossible_sizes(name, values[kept], is_code[kept])
    return None if impossible is None else codes | set(values[kept][impossible].tolist())


def _numbers(texts: Collection[str]) -> tuple[dict[str, float], set[str]]:
    """A column's numbers by their text, if it is one of numbers, and its words and codes for a missing value."""
    if (plain := plain_numbers(texts)) is not None:
        return dict(zip(texts, plain, strict=True)), set()
    read = {text: number(without_years(text)) for text in texts}
    values = {text: value for text, value in read.items() if value is not None}
    others = {text: column_key(text) for text in read if text not in values}
    if values and all(key in _WORDS or text[0] in "<>" for text, key in others.items()):
        return values, {text for text, key in others.items() if key in _WORDS}
    # Among words, or dates, a number can only be a code.
    codes = {text for text, value in values.items() if value in _SMALL or abs(value) in _NINES}
    missing = {text for text in codes if values[text] < 0 or len(codes) == len(values)}
    return {}, missing | {text for text, key in others.items() if key in _ALWAYS_MISSING}


def missing_cells(
    columns: Mapping[str, Sequence[object]], given: Sequence[str] = (), codes_only: bool = False
) -> dict[str, set[str]]:
    """For each column that has any, the codes for a missing value and, unless ``codes_only``, impossible values."""
    found: dict[str, set[str]] = {}
    unknown: dict[str, tuple[_Column, dict[str, float]]] = {}
    for name, cells in columns.items():
        texts = Counter(text for text in cells if isinstance(text, str))
        found[name] = named_missing(name, texts, given) | set(filter(_FILLED_FIELD.fullmatch, texts))
        values, missing = _numbers([text for text in texts if text not in found[name]])
        found[name] |= missing
        counts = Counter(values[text] for text in cells if isinstance(text, str) and text in values)
        if counts and (impossible := _by_role(name, counts)) is not None:
            if codes_only:
                impossible &= _CANDIDATES
            found[name] |= {text for text, value in values.items() if value in impossible}
        elif not _CANDIDATES.isdisjoint(counts):
            unknown[name] = _Column(name, counts), values
    seen = {code for column, _ in unknown.values() for code in column.codes()}
    seen |= {code for texts in found.values() for code in map(number, texts) if code is not None}
    for name, (column, values) in unknown.items():
        # What other columns hold never changes a brain measure.
        codes = column.codes(() if role_of(name) == Role.BRAIN_MEASURE else seen)
        found[name] |= {text for text, value in values.items() if value in codes}
    return {name: texts for name, texts in found.items() if texts}

"""Ids that name a visit or a scan, taken apart into the person and the visit."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

Split = list[tuple[str, str]]

_VISIT_WORDS = r"ses|sess|session|visit|vis|timepoint|tp|follow[-_ ]?up|fu|month"
_COUNTED_WORDS = rf"{_VISIT_WORDS}|scan|mri?|time|wave|year|week|day|[vt]"
_VISIT_NAMES = r"bl|baseline|sc|scmri|screening|init|follow[-_ ]?up|fu|pre|post|test|retest|rescan"
_DATE = r"(?:19|20)\d\d-[01]\d-[0-3]\d"
_STEM = r"(?P<person>.*?\d[a-z]*)"
# Each of these says for itself that it names a visit.
_CERTAIN = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?:.*[/\\])??(?P<person>sub-[^\W_]+)[_/\\-]ses-(?P<visit>[^\W_]+).*",
        r"(?P<person>sub-[^\W_]+)_(?:(?:run|acq|rec|trc|desc|space)-.*|(?:T1w|dwi|pet)\b.*)",
        r"(?P<person>OAS\d_?\d{4})_(?:\w+_)?(?P<visit>d-?\d+|MR\d+).*",
        r"(?P<person>miriad_\d+)_(?:(?:AD|HC)_[MF]_)?(?P<visit>\d+)_MR_\d.*",
        rf"(?:ADNI_?)?(?P<person>\d{{3}}_S_\d{{4,5}})[-_. ]"
        rf"(?:(?P<visit>{_DATE}|(?:4_)?(?:{_VISIT_NAMES}|[mvy]?\d+)(?![^\W_])))?.*",
        r"(?P<person>.+?)[-_ ](?P<visit>ses-[^\W_]+).*",
        rf"{_STEM}[-_./ ]+(?P<visit>(?:{_VISIT_WORDS})[-_ ]?\d+|mr\d|{_VISIT_NAMES}|{_DATE})(?:_T1w?)?(?:\.[a-z]+)*",
        r"(?P<person>.*\d)(?P<visit>ses[a-z]?\d+|(?:visit|tp)\d+|mr\d|baseline|followup)",
        r"(?P<visit>(?:ses|session|visit|tp)[-_]?\d|bl|baseline|follow[-_]?up)[-_/ ](?P<person>.*\d.*)",
    )
]
# These could as well be a site and its people, or a family and its members.
_LETTERED = [
    re.compile(rf"{_STEM}[-_. ]+(?P<visit>[vtmdyws]-?\d+|\d+(?:m|mo|y|yr|months?|years?)|(?:19|20)\d{{6}})", re.I),
    re.compile(r"(?P<person>.*\d)(?P<visit>[vtm]\d+|bl|fu\d*)", re.I),
    re.compile(rf"(?P<person>.+?)[-_. ]+(?P<visit>(?:{_COUNTED_WORDS})[-_ ]?\d+|{_VISIT_NAMES})", re.I),
]
_IN_FRONT = re.compile(rf"(?P<visit>(?:{_COUNTED_WORDS})[-_ ]?\d+|{_VISIT_NAMES})[-_./ ]+(?P<person>.*\d.*)", re.I)
_WORDED = re.compile(rf"{_STEM}[-_. ]+(?P<visit>\w+)", re.I)
_LONGITUDINAL = re.compile(r"(?P<visit>.+)\.long\.(?P<person>.+)")
_BARE = [
    re.compile(r"(?P<person>.*\d)[-_. ](?P<visit>[01]?\d)"),
    re.compile(r"(?P<person>.*\d)[-_. ]?(?P<visit>[a-hA-H])"),
]


def _split(text: str, patterns: Sequence[re.Pattern[str]]) -> tuple[str, str]:
    for pattern in patterns:
        if found := pattern.fullmatch(text):
            return found["person"], found.groupdict().get("visit") or ""
    return text, ""


def split_id(text: str) -> tuple[str, str]:
    """The person, and the visit if the id plainly names one.

    >>> split_id("sub-01_ses-2_T1w.nii.gz"), split_id("OAS30001_MR_d0129"), split_id("01-002")
    (('sub-01', '2'), ('OAS30001', 'd0129'), ('01-002', ''))
    """
    # FreeSurfer adds the name of the person's template to each of their visits.
    return _split(text.partition(".long.")[0], _CERTAIN)


def _like_visits(parts: Sequence[tuple[str, str]], bare: bool) -> bool:
    """Many people have a few visits each, whereas a few sites have many people each."""
    suffixed = {(person, visit.casefold()) for person, visit in parts if visit}
    if not suffixed:
        return False
    visits_of = Counter(person for person, _ in set(parts))
    if max(visits_of.values()) > len(visits_of):
        return False
    repeated = [person for person, count in visits_of.items() if count > 1]
    if not bare:
        return bool(repeated) or len({visit for _, visit in suffixed}) <= len(suffixed) / 2
    starting = {person for person, visit in parts if visit.casefold().lstrip("0") in ("", "1", "a")}
    return bool(repeated) and len(starting.intersection(repeated)) >= 0.8 * len(repeated)


def _by_ending(ids: Sequence[str], by_shape: bool) -> list[Split]:
    """The plain reading first, then each bolder one."""
    splits = [parts := [split_id(text) for text in ids]]
    # Beside P1_pre, P1_mid is a visit of P1 too, whatever its word.
    visited = {person for person, visit in parts if visit}
    worded = [_split(text, [_WORDED]) for text in ids]
    joined = [new if new[0] in visited and not old[1] else old for old, new in zip(parts, worded, strict=True)]
    if joined != parts:
        splits.append(parts := joined)
    for patterns in (_LETTERED, _BARE):
        further = [
            _split(person, patterns) if not visit and person == text else (person, visit)
            for text, (person, visit) in zip(ids, parts, strict=True)
        ]
        if further != parts and (not by_shape or _like_visits(further, bare=patterns is _BARE)):
            splits.append(parts := further)
    return splits


def _without_shared_ending(ids: Sequence[str]) -> list[str]:
    """What all the ids end in, such as a file's name, says nothing of person or visit.

    >>> _without_shared_ending(["P1/v1/t1.nii", "P1/v11/t1.nii"]), _without_shared_ending(["P1_1.long.P1", "P1_2"])
    (['P1/v1', 'P1/v11'], ['P1_1', 'P1_2'])
    """
    ids = [text.partition(".long.")[0] for text in ids]
    backwards = [re.findall(r"[\W_][^\W_]*", text)[::-1] for text in ids]
    shared = [parts[0] for parts in takewhile(lambda parts: len(set(parts)) == 1, zip(*backwards, strict=False))]
    return [text.removesuffix("".join(reversed(shared))) for text in ids]


def _headcount(parts: Split) -> int:
    return len({person for person, _ in parts})


def possible_splits(ids: Sequence[str], by_shape: bool = True) -> list[Split]:
    """The ways in which a column of ids such as P01_V2, P01_2 or P01b could name visits, the boldest first.

    With ``by_shape``, only the ways that give many people a few visits each.
    """
    usual = _by_ending(ids, by_shape)
    stems = _without_shared_ending(ids)
    others = _by_ending(stems, by_shape) if stems != list(ids) else []
    for texts, pattern in ((stems, _IN_FRONT), (ids, _LONGITUDINAL)):
        parts = [_split(text, [pattern]) for text in texts]
        others += [parts] if not by_shape or _like_visits(parts, bare=False) else []
    # These rarer ways count only where they show more ids to be one person's.
    joining = [parts for parts in others if _headcount(parts) < _headcount(usual[-1])]
    return [*sorted(joining, key=_headcount), *usual[:0:-1]]

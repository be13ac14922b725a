"""All that makes two scans' numbers incomparable, and what a difference in each trait means."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import product
from typing import NamedTuple, Self

UNKNOWN = "unknown"
OURS = "adsig"
UNNAMED_TOOL = "another tool"
NO_AGENT = "none"
# Operators widen the field of view for a large head, which changes the voxel a little.
LIKE_VOXELS = 1.12
# T1 slices up to THIN_MM all show the hippocampus's edge; thicker ones are alike within a factor of LIKE_SLICES.
THIN_MM = 1.5
LIKE_SLICES = 1.4
THICK_MM = THIN_MM * LIKE_SLICES

PROTOCOL_COLUMN = "protocol"
# The cell that a study adds where its people differ in protocol.
STUDY_PROTOCOL = "study protocol"
# The columns in which other people's tables give a trait, by their names without case or punctuation.
_TRAIT_NAMES = {
    "protocol": "protocol protocolname sequencename",
    "maker": "manufacturer vendor",
    "scanner": "scanner scannermodel scannertype manufacturersmodelname manufacturermodelname mfgmodel",
    "device": "scannerid scannername scannerserial deviceserialnumber station stationname",
    "coil": "coil headcoil receivecoilname",
    "batch": "batch batchid batchnumber",
    "field strength": "fieldstrength fieldstrengtht fieldstrengthtesla magneticfieldstrength fldstreng tesla",
    "FreeSurfer version": "fsversion freesurferversion",
    "tool": "tool software pipeline",
    "voxel size": "voxelsize voxelsizemm pixelspacing diagnosticsimageoriginalspacing",
    "slice thickness": "slicethickness slicethicknessmm",
    "contrast agent": "contrast contrastagent contrastbolusagent gadolinium",
}
_OF_SCANS = ("", "mri", "mr", "t1", "scan", "scanner", "imaging", "acquisition", "processing", "segmentation")
PROTOCOL_COLUMNS = {
    start + name: trait for trait, names in _TRAIT_NAMES.items() for start, name in product(_OF_SCANS, names.split())
} | {"mrifield": "field strength", "mrimanu": "maker", "mrimodl": "scanner", "mrisequence": "protocol"}
# The first of these that a row has is its site. Any other is a trait of its protocol.
SITE_COLUMNS = (
    *("site", "siteid", "centre", "center", "naccadc", "sitename", "sitecode", "studysite", "scansite", "imagingsite"),
    *("centreid", "centerid", "hospital", "institution", "institutionname", "clinic", "redcapdataaccessgroup"),
    *map(
        "".join,
        product(
            (*_OF_SCANS, "pet", "scanning", "study", "clinical", "recruiting", "recruitment", "enrolment"),
            ("site", "centre", "center", "hospital", "clinic", "institution", "facility"),
            ("", "id", "name", "code", "number", "no"),
        ),
    ),
)
_SITE_PLACES = {name: place for place, name in enumerate(dict.fromkeys(SITE_COLUMNS))}

Comparison = Callable[[str, str], bool]


class Pooling(IntEnum):
    """How a study pools people who differ in a trait.

    The first three make batches where enough people share a value. A rare value is overlooked, in this order.
    ``BATCH`` is never overlooked: people who cannot form a batch are refused. ``NEVER`` refuses any difference.
    """

    DETAIL = 1
    MODEL = 2
    KIND = 3
    BATCH = 4
    NEVER = 5


def _plain(text: str) -> str:
    return re.sub(r"[^\w.+]|_", "", text.casefold())


def _same_text(one: str, other: str) -> bool:
    return _plain(one) == _plain(other)


def _numbers(text: str) -> list[float]:
    return sorted(float(number) for number in re.findall(r"\d+(?:\.\d+)?", text))


def _within(factor: float, floor: float = 0) -> Comparison:
    """Sizes are alike within ``factor``, where any below ``floor`` counts as that."""

    def alike(one: str, other: str) -> bool:
        first, second = _numbers(one), _numbers(other)
        if not first or len(first) != len(second):
            return _same_text(one, other)
        return all(max(*pair, floor) <= factor * max(min(pair), floor) for pair in zip(first, second, strict=True))

    return alike


def _same_window(one: str, other: str) -> bool:
    """The middles of two windows, such as "80 to 100 min", lie within 10 minutes."""
    return abs(sum(_numbers(one)) - sum(_numbers(other))) / 2 <= 10


def _major_version(tool: str) -> str:
    return re.sub(r"(?<=\d)\.\S*", "", tool)


def _same_major_version(one: str, other: str) -> bool:
    return _same_text(_major_version(one), _major_version(other))


def _another_program(one: str, other: str) -> bool:
    """Versions aside. A tool that is not named may be any but ours."""
    names = {re.sub(r" v?\d\S*", "", tool.casefold()) for tool in (one, other)}
    vague = any(UNNAMED_TOOL in name for name in names) and OURS not in names
    return len(names) > 1 and not vague


def _always(one: str, other: str) -> bool:
    return True


def _never(one: str, other: str) -> bool:
    return False


@dataclass(frozen=True)
class Trait:
    """One way in which scans differ. No yearly change is taken between visits whose values are not ``alike``.

    ``decisive`` says whether two unlike values move the measures as far as the disease does. Neither a model nor
    norms answer across such a difference. ``usual`` is the value of an ordinary scan, ``entity`` the BIDS entity that
    chooses among scans, and ``remedy`` what else makes them alike.
    """

    pooling: Pooling
    alike: Comparison = _same_text
    decisive: Comparison = _never
    usual: str = ""
    entity: str = ""
    remedy: str = ""


TRAITS = {
    "protocol": Trait(Pooling.MODEL),  # A table's own name for it, such as MPRAGE.
    "FreeSurfer version": Trait(Pooling.KIND),
    "site": Trait(Pooling.KIND),
    "batch": Trait(Pooling.KIND),
    "maker": Trait(Pooling.KIND),
    "field strength": Trait(Pooling.KIND),
    "scanner": Trait(Pooling.MODEL),
    "device": Trait(Pooling.DETAIL),
    "coil": Trait(Pooling.DETAIL),
    "tool": Trait(Pooling.BATCH, _same_major_version, _another_program, usual=OURS),
    "back end": Trait(Pooling.BATCH, decisive=_another_program),
    "options": Trait(Pooling.BATCH, decisive=_always),
    # T1
    "voxel size": Trait(Pooling.DETAIL, _within(LIKE_VOXELS)),
    "slice thickness": Trait(Pooling.BATCH, _within(LIKE_SLICES, THIN_MM), _always, usual="1 mm"),
    "contrast agent": Trait(Pooling.BATCH, decisive=_always, usual=NO_AGENT),
    # Diffusion
    "shell": Trait(Pooling.BATCH, decisive=_always),
    "free-water fit": Trait(Pooling.BATCH, decisive=_always),  # Its shells, or another tool.
    "resolution": Trait(Pooling.BATCH, _within(LIKE_VOXELS)),
    "distortion": Trait(Pooling.BATCH),
    "route": Trait(Pooling.BATCH),
    # PET
    "tracer": Trait(Pooling.NEVER, decisive=_always, entity="trc"),
    "reference region": Trait(Pooling.NEVER, decisive=_always, entity="suvr"),
    "partial-volume correction": Trait(Pooling.NEVER, decisive=_always, entity="pvc"),
    "time window": Trait(Pooling.BATCH, _same_window, _always),
    "space": Trait(Pooling.BATCH, usual="native", entity="space"),
    "attenuation": Trait(Pooling.BATCH, decisive=_always, usual="corrected"),
    "smoothing": Trait(Pooling.NEVER, _within(LIKE_VOXELS), entity="fwhm", remedy="raise --fwhm to the widest"),
}
# A trait that a later version wrote is taken seriously.
_LATER_TRAIT = Trait(Pooling.BATCH, decisive=_always)


def trait_of(name: str) -> Trait:
    """``name`` may begin with a modality, as ``dwi shell`` does."""
    return TRAITS.get(name) or TRAITS.get(name.partition(" ")[2]) or _LATER_TRAIT


def tesla(stated: object) -> str:
    """The nominal field strength, which scanners also give exactly or in gauss.

    >>> tesla(2.89362), tesla("1.5 Tesla MRI"), tesla(15000), tesla("n/a")
    ('3 T', '1.5 T', '1.5 T', 'unknown')
    """
    numbers = _numbers(str(stated).replace(",", "."))
    if len(numbers) != 1 or not numbers[0] or str(stated).startswith("-"):
        return UNKNOWN
    strength = numbers[0] / 10_000 if numbers[0] > 100 else numbers[0]
    return f"{round(2 * strength) / 2 if strength > 0.9 else round(strength, 2):g} T"


def maker(stated: object) -> str:
    """A maker's first word, which its spellings share.

    >>> maker("SIEMENS"), maker("Siemens Healthineers"), maker("GE MEDICAL SYSTEMS"), maker("General Electric")
    ('Siemens', 'Siemens', 'GE', 'GE')
    """
    first = re.search(r"[^\W_]+", str(stated or ""))
    if not first or first[0].casefold() == UNKNOWN:
        return UNKNOWN
    return "GE" if first[0].casefold() in ("ge", "gems", "general") else first[0].capitalize()


def _column_key(column: str) -> str:
    return _plain(column).replace(".", "")


@lru_cache(maxsize=2**16)
def _column_trait(column: str) -> str | None:
    key = _column_key(column)
    return "site" if key in _SITE_PLACES else PROTOCOL_COLUMNS.get(key)


def _stated_traits(name: str, cell: str) -> dict[str, str]:
    """What a cell says, in a table's column of the trait ``name``."""
    if name == "field strength" and tesla(cell) != UNKNOWN:
        return {name: tesla(cell)}
    if name == "contrast agent":
        return {name: NO_AGENT if re.match(r"(?i)(no|n$|0$|false|without|pre|native|unenh)", cell) else "given"}
    if name == "FreeSurfer version":  # Other programs write their own name there.
        other = re.match(r"(?i)(?!.*free ?surfer|version|stable)[a-z]{4,}", cell)
        return {name: cell, "tool": other[0] if other else "FreeSurfer"}
    return {name: cell}


class Protocol(dict[str, str]):
    """The value of each trait, of one scan or of all the scans of a visit. A trait that is absent is unknown.

    >>> protocol = Protocol({"T1w field strength": "3 T", "T1w contrast agent": "none", "T1w scanner": UNKNOWN})
    >>> str(protocol)
    'T1w field strength=3 T; T1w contrast agent=none'
    >>> Protocol.read(str(protocol)) == protocol.known
    True
    """

    def __str__(self) -> str:
        return "; ".join(f"{name}={re.sub('[;=]', ' ', value)}" for name, value in self.known.items())

    @classmethod
    def read(cls, text: str) -> Self:
        """From a table's cell. Text that we did not write is the protocol's name."""
        pairs = [part.partition("=") for part in text.split(";") if part.strip()]
        protocol = cls({name.strip(): value.strip() for name, _, value in pairs})
        ours = all(protocol.values()) and any(trait_of(name) is not _LATER_TRAIT for name in protocol)
        return protocol if ours or not protocol else cls(protocol=text.strip())

    @classmethod
    def of_row(cls, cells: Mapping[str, str]) -> Self:
        """What a table's row says of the scans behind it."""
        protocol = cls()
        sites = {}
        for column in filter(_column_trait, cells):
            name = _column_trait(column)
            cell = cells[column]
            if name == "protocol":
                protocol.update(cls.read(cell))
            elif name == "site":
                sites[_column_key(column)] = cell
            elif name and cell:
                protocol.update(_stated_traits(name, cell))
        if others := sorted(sites, key=_SITE_PLACES.__getitem__)[1:]:
            protocol["second site"] = " and ".join(sites[key] for key in others)
        return protocol

    @property
    def known(self) -> dict[str, str]:
        return {name: value for name, value in self.items() if value != UNKNOWN}

    def name(self, traits: Iterable[str]) -> str:
        """Its values of these traits, in words. Models know their batches by these names."""
        values = {name: self.get(name, UNKNOWN) for name in traits}
        values |= {name: _major_version(value) for name, value in values.items() if trait_of(name) is TRAITS["tool"]}
        return ", ".join(f"{name} {value}" for name, value in values.items())

    def unlike(self, other: "Protocol") -> list[str]:
        """The traits in which the two are known to differ."""
        theirs = other.known
        return [
            name
            for name, value in self.known.items()
            if name in theirs and not trait_of(name).alike(value, theirs[name])
        ]


def recorded_values(protocols: Iterable[Protocol]) -> dict[str, list[str]]:
    """Each trait's known values, the commonest first."""
    counts = defaultdict[str, Counter[str]](Counter)
    for protocol in protocols:
        for name, value in protocol.known.items():
            counts[name][value] += 1
    return {name: sorted(sorted(own), key=own.__getitem__, reverse=True) for name, own in counts.items()}


def named_alike(protocols: Sequence[Protocol], preferred: Mapping[str, Sequence[str]] | None = None) -> list[Protocol]:
    """The protocols with one spelling for the values that are alike: a ``preferred`` one, else the commonest."""
    spellings = {}
    for name, values in recorded_values(protocols).items():
        alike = trait_of(name).alike
        favoured = (preferred or {}).get(name, ())
        chosen = {_plain(value): value for value in favoured}
        for value in values:
            # Text needs no search, which would be slow where every row has its own.
            like = (other for other in chosen.values() if alike(value, other)) if alike is not _same_text else iter(())
            spelling = value if value in favoured else chosen.get(_plain(value)) or next(like, value)
            chosen.setdefault(_plain(spelling), spelling)
            spellings[name, value] = spelling
    return [Protocol({name: spellings.get((name, value), value) for name, value in own.items()}) for own in protocols]


def _recorded(name: str, trained: Mapping[str, Sequence[str]]) -> Sequence[str]:
    """A table's own column does not say which modality its trait is of, so ``tool`` answers to ``T1w tool``."""
    if name in trained:
        return trained[name]
    alike = [other for other in trained if name == other.partition(" ")[2] or other == name.partition(" ")[2]]
    return list(dict.fromkeys(value for other in alike for value in trained[other]))


class Difference(NamedTuple):
    phrase: str
    decisive: bool


def differences(
    protocol: Mapping[str, str], trained: Mapping[str, Sequence[str]], shared: bool = False, whose: str = "trained on"
) -> list[Difference]:
    """How a protocol departs from the values that were ``trained`` on. What either side does not know is no difference.

    ``shared``: the scans came in one space, so their anatomy is checked and the name of their tool says little.
    """
    found = []
    for name, value in Protocol(protocol).known.items():
        trait = trait_of(name)
        recorded = _recorded(name, trained)
        known = [other for other in recorded if other != UNKNOWN]
        if not known or any(trait.alike(value, other) for other in known):
            continue
        excused = UNKNOWN in recorded or (shared and trait is TRAITS["tool"])
        decisive = not excused and all(trait.decisive(value, other) for other in known)
        found.append(Difference(f"{name} is {value} ({whose} {' and '.join(known)})", decisive))
    return found

"""From the names that a user gives, and the tables beside a lab's label images, to regions."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple, cast, get_args

import numpy as np

from nipype_adsig.core.regions import (
    AMYGDALA,
    HIPPOCAMPUS,
    KNOWN,
    LABEL_TYPE,
    LEFT,
    MASK,
    MEDIAL,
    RIGHT,
    UNSIDED,
    Chosen,
    Region,
    RegionSet,
    Tissue,
    has_other_numbering,
    individual_region,
)
from nipype_adsig.errors import InputError
from nipype_adsig.files import StrPath
from nipype_adsig.imaging.grids import values, voxel_mm3
from nipype_adsig.imaging.regions.drawings import freesurfer_atlas, freesurfer_table, read_label_image
from nipype_adsig.settings import Settings
from nipype_adsig.tables.io import read_table

_SIDES = {"l": LEFT, "lh": LEFT, "left": LEFT, "r": RIGHT, "rh": RIGHT, "right": RIGHT}
_SIDE_WORD = re.compile(r"(?:^|[-_.])(left|right|lh|rh)(?=$|[-_.])|^([lr])(?=[-_.])|[-_.]([lr])$", re.IGNORECASE)
_TISSUE_WORDS: dict[Tissue, str] = {
    "fluid": r"ventricle|lat.?vent|temporal.?horn|(^|[-_.])csf",
    "white": r"white|(^|[-_.])(wm|cc)($|[-_.])|tract($|[-_.])|fascicul|fornix|cingulum|callos|capsule|radiat",
    "grey": r"^ctx|(^|[-_.])gm($|[-_.])|gr[ae]y.?matter|hippocamp|amygdala|entorhinal",
}
# Beyond either, a label image is an atlas to choose from. Both hippocampi, amygdalae and thalami are under 40 mL.
_MOST_LABELS, _MOST_ML = 40, 250
# Of each hemisphere, in an aseg.
_WHITE_MATTER = {2, 41}


class _Row(NamedTuple):
    label: int
    name: str
    side: str
    pair: str
    tissue: Tissue


def table_of(image: StrPath) -> Path | None:
    """The table of names with the image's own name, or the BIDS one beside it that shares most entities."""
    image = Path(image)
    stem = re.sub(r"\.(nii|nii\.gz|mgz)$", "", image.name)
    fitting = [path for path in image.parent.glob("*dseg.tsv") if set(path.stem.split("_")) <= set(stem.split("_"))]
    own = image.with_name(f"{stem}.tsv")
    return own if own.is_file() else max(sorted(fitting), key=lambda path: path.name.count("_"), default=None)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _row(cells: dict[str, str], table: Path) -> _Row:
    if not cells["index"].isdigit() or int(cells["index"]) > np.iinfo(LABEL_TYPE).max or not _key(cells["name"]):
        raise InputError(f"{table}: each row needs a name and an index up to 32767, not {cells['index']!r}")
    name = re.sub(r"[^\w.]+", "-", cells["name"]).strip("-")
    word = _SIDE_WORD.search(name)
    side = _SIDES.get((cells.get("hemisphere") or (word[word.lastindex or 0] if word else "")).casefold(), UNSIDED)
    pair = (_SIDE_WORD.sub("", name, count=1).strip("-_.") or name) if side else name
    guess = next((kind for kind, words in _TISSUE_WORDS.items() if re.search(words, name, re.IGNORECASE)), "mixed")
    tissue = cells.get("tissue", "").casefold().replace("gray", "grey").replace("csf", "fluid") or guess
    if tissue not in get_args(Tissue):
        raise InputError(f"{table}: the tissue of {name} must be one of {', '.join(get_args(Tissue))}, not {tissue!r}")
    return _Row(int(cells["index"]), name, side, pair, cast(Tissue, tissue))


def _rows(table: Path, present: Collection[int]) -> list[_Row]:
    cells = read_table(table, ["index"]).rename(columns=str.casefold).fillna("")
    if not {"index", "name"} <= set(cells):
        raise InputError(f"{table} needs the columns index and name")
    rows = [row for each in cells.to_dict("records") if (row := _row(each, table)).label in present]
    for place, row in enumerate(rows):
        for other in rows[:place]:
            if row.label == other.label or (row.pair.casefold(), row.side) == (other.pair.casefold(), other.side):
                raise InputError(f"{table}: {other.name} ({other.label}) and {row.name} ({row.label}) clash")
    return rows


def _regions(rows: Sequence[_Row], image: Path | None, shared: bool) -> tuple[RegionSet, RegionSet]:
    """The table's regions with their sides paired, and each row as a region by itself."""
    sign = -1 if image and not shared else 1
    pairs = defaultdict(list)
    for row in rows:
        pairs[row.pair.casefold()].append(row)
    paired = []
    for name, own in pairs.items():
        labels = {row.side: sign * row.label for row in sorted(own, key=lambda row: row.side)}
        known = KNOWN.get(name)
        region = Region(known.name if known else own[0].pair, labels, own[0].tissue, image, shared)
        paired.append(known if known and known.name in MEDIAL and labels.items() <= known.labels.items() else region)
    singles = [Region(row.name, {UNSIDED: sign * row.label}, row.tissue, image, shared) for row in rows]
    return RegionSet(paired), RegionSet(singles)


def _own_regions(image: Path, shared: bool) -> tuple[RegionSet, RegionSet]:
    """A lab's regions, and the further names that they go by."""
    option = "--roi-image" if shared else "--atlas"
    table = table_of(image)
    present = read_label_image(image).boxes
    if not present:
        raise InputError(f"{option}: {image} is empty")
    if not (table or shared):
        raise InputError(f"--atlas: {image} needs a table of its labels beside it, a *_dseg.tsv with index and name")
    paired, singles = _regions(_rows(table, present) if table else [], image, shared)
    if table and not paired:
        raise InputError(f"{option}: {image} has none of the labels that {table.name} names")
    return paired, singles


def _numbered(rows: RegionSet, labels: Collection[int], image: Path | None) -> RegionSet:
    """Every label as ``label-N``."""
    named = {abs(label): region for region, _, label in rows.parts}
    plain = {label: Region("", {UNSIDED: label}, "mixed", image, image is not None) for label in labels}
    return RegionSet(replace(region, name=f"label-{label}") for label, region in (plain | named).items())


def _in_shared_image(regions: RegionSet, image: Path, renamed: Collection[int]) -> RegionSet:
    """Those of our regions that the image has under FreeSurfer's numbers, unless its table gives them other names."""
    present = read_label_image(image).boxes.keys() - set(renamed)
    if has_other_numbering(present):
        return RegionSet()
    found = [(r, {side: label for side, label in r.labels.items() if label in present}) for r in regions.values()]
    return RegionSet(
        r if r.name in MEDIAL else replace(r, labels=labels, image=image, shared=True) for r, labels in found if labels
    )


def _freesurfer_spellings() -> RegionSet:
    """Every label of an aparc+aseg, by FreeSurfer's name for it and by its number."""
    paired, singles = _regions(_rows(freesurfer_table(), freesurfer_atlas().boxes), None, False)
    return paired | singles | _numbered(singles, (), None)


def _refusal(name: str, offered: RegionSet, image: Path | None) -> InputError:
    close = get_close_matches(name, list(offered), 3)
    listed = f"did you mean {' or '.join(close)}?" if close else f"there are {', '.join(list(offered)[:12]) or 'none'}"
    if image is None:
        return InputError(f"--roi: no region is named {name}; {listed}")
    numbers = f" (label {' or '.join(map(str, KNOWN[name].labels.values()))})" if name in KNOWN else ""
    return InputError(f"{image} has no {name}{numbers}; choose with --roi, or name its labels in a table: {listed}")


def _individual(name: str, shared: Path | None) -> Region | None:
    """A model that was trained on one mask for everybody carries it as its shared image."""
    region = individual_region(name)
    if region is None or shared is None:
        return region
    present = list(read_label_image(shared).boxes)
    if name == MASK:
        return replace(region, labels={UNSIDED: present[0]}) if len(present) == 1 else None
    return region if region.labels[UNSIDED] in present else None


def freesurfer_names(labels: Collection[int]) -> list[str]:
    """Return the regions to describe by default if the labels are plainly FreeSurfer's, and else nothing.

    >>> freesurfer_names([2, 17, 18]), freesurfer_names([18, 54]), freesurfer_names(range(1, 117))
    (['hippocampus'], ['amygdala'], [])
    """
    present = set(labels)
    if has_other_numbering(present):
        return []
    medial = present.intersection(MEDIAL.labels)
    is_ours_or_aseg = len(medial) > 1 and (present <= set(KNOWN.labels) or present & _WHITE_MATTER)
    if present == medial or is_ours_or_aseg or present >= set(HIPPOCAMPUS.labels.values()):
        return [AMYGDALA.name if medial and medial <= set(AMYGDALA.labels.values()) else HIPPOCAMPUS.name]
    paired = KNOWN.only(name for name, r in KNOWN.items() if len(present & set(r.labels.values())) == 2)
    return list(paired) if present == set(paired.labels) else []


def refuse_atlas(image: Path, option: str) -> None:
    """Refuse to take all of a whole-brain atlas or tissue map for the regions of interest."""
    labels = read_label_image(image)
    volume_ml = np.count_nonzero(values(labels.image)) * voxel_mm3(labels.image) / 1000
    if len(labels.boxes) > _MOST_LABELS or (len(labels.boxes) > 1 and volume_ml > _MOST_ML):
        raise InputError(
            f"{image} has {len(labels.boxes)} labels over {volume_ml:.0f} mL, and no hippocampus under FreeSurfer's "
            f"numbers: choose its regions by number or name with {option}"
        )


def default_regions(image: Path, option: str = "--roi") -> list[str]:
    """Return the regions of a shared label image to describe if none is named: its hippocampus, or else all."""
    if HIPPOCAMPUS.name in map(str.casefold, choose_regions([], roi_image=image).placed):
        return [HIPPOCAMPUS.name]
    refuse_atlas(image, option)
    labels = read_label_image(image).boxes
    named = list(_own_regions(image.absolute(), True)[0])
    return named or freesurfer_names(labels) or [f"label-{label}" for label in labels]


def refuse_individual(roi: Sequence[str]) -> None:
    """Refuse regions that no template can place."""
    if names := list(filter(individual_region, roi)):
        raise InputError(f"the region {names[0]} is drawn in a label image, so it needs --roi-image")


def with_default_regions(settings: Settings) -> Settings:
    """Return the settings with the regions of their ``--roi-image``, unless they name some."""
    if not (settings.roi_image or settings.atlas):
        refuse_individual(settings.roi)
    if not settings.roi_image or "roi" in settings.model_fields_set:
        return settings
    return settings.model_copy(update={"roi": default_regions(settings.roi_image)})


def choose_regions(roi: Sequence[str], atlas: StrPath | None = None, roi_image: StrPath | None = None) -> Chosen:
    """The regions of ``--roi``, ``--atlas`` and ``--roi-image``. A lab's name comes before ours.

    >>> list(choose_regions(["Entorhinal"]).placed)
    ['hippocampus', 'amygdala', 'entorhinal']
    """
    if atlas and roi_image:
        raise InputError("give --atlas or --roi-image, not both: --roi-image takes a table of names too")
    image = Path(file).absolute() if (file := atlas or roi_image) else None
    own, singles = _own_regions(image, bool(roi_image)) if image else (RegionSet(), RegionSet())
    shared = image if roi_image else None
    ours = _in_shared_image(KNOWN, shared, own.labels) if shared else KNOWN
    offered = own | ours | singles | _numbered(singles, read_label_image(shared).boxes if shared else (), shared)
    by_key = {_key(region.name): region for regions in (offered, ours, own) for region in regions.values()}
    described = []
    for name in roi:
        key = f"label{name}" if name.isdigit() else _key(name)
        if key not in by_key and not atlas and (own_drawing := _individual(name, shared)):
            by_key[key] = own_drawing
        if key not in by_key:
            spellings = _freesurfer_spellings()
            spellings = _in_shared_image(spellings, shared, own.labels) if shared else spellings
            by_key = {_key(region.name): region for region in spellings.values()} | by_key
        if key not in by_key:
            raise _refusal(name, offered, shared)
        described.append(by_key[key])
    chosen = RegionSet(described)
    medial = [name for name in MEDIAL if name in ours]
    if shared and not chosen.medial and not freesurfer_names(read_label_image(shared).boxes.keys() - set(own.labels)):
        medial = []
    return Chosen(chosen, ours.only(medial) | own | chosen)


def regions_of_scan(file: Path, roi: Sequence[str] = (), each_alone: bool = False) -> Chosen:
    """Return the regions of one scan's mask or label image.

    Without ``roi`` they are the hippocampus if the labels are FreeSurfer's, and else all the labels. A whole-brain
    atlas is then refused, unless the regions are taken ``each_alone``.
    """
    labels = read_label_image(file).boxes
    if usual := freesurfer_names(labels):
        return choose_regions(roi or usual)
    if not roi and not each_alone:
        refuse_atlas(file, "roi")
    if not roi:
        roi = [MASK] if len(labels) == 1 else [str(label) for label in labels]
    described = choose_regions([f"region-{name}" if name.isdigit() else name for name in roi]).described
    return Chosen(described, described)

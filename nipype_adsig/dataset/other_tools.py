"""Scans as other tools leave them: which file plays which role, and what is done already."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nipype_adsig.dataset.ids import People
from nipype_adsig.dataset.scans import Scan, parse_name, read_filters
from nipype_adsig.errors import InputError

_NII = r"\.nii(?:\.gz)?$"
_NATIVE_SPACES = (None, "ACPC", "T1w", "anat", "b0", "orig")
_ROLES = {"fa": "FA", "md": "MD", "rd": "RD", "ad": "AxD", "l1": "AxD", "l2": "L2", "l3": "L3"}
# (pattern on the path, what it is, rank); of one kind the lowest rank serves, and a tie is the user's to settle.
_LAYOUTS = [
    (rf"_param-(?P<map>fa|md|rd|ad)_dwimap{_NII}", "maps", 0),
    (rf"/native_space/[^/]*_(?P<map>FA|MD|RD|AD){_NII}", "maps", 0),
    (rf"/normalized_space/[^/]*_(?P<map>FA|MD|RD|AD){_NII}", "maps", 1),
    (rf"_(?P<map>FA|MD|RD|L1|L2|L3){_NII}", "maps", 0),
    (rf"_desc-preproc_dwi{_NII}", "dwi", 0),
    (rf"_desc-preproc_T1w{_NII}", "T1w", 0),
    (rf"/t1_linear/[^/]*_desc-Crop_[^/]*T1w{_NII}", "T1w", 4),
    (rf"/t1_linear/[^/]*_T1w{_NII}", "T1w", 3),
    (r"/mri/nu\.mgz$", "T1w", 1),
    (r"/mri/norm\.mgz$", "T1w", 2),
    (rf"_desc-aseg_dseg{_NII}", "regions", 0),
    (rf"_desc-aparcaseg_dseg{_NII}", "regions", 1),
    (r"/mri/aseg\.mgz$", "regions", 2),
    (r"/mri/aparc\+aseg\.mgz$", "regions", 3),
    (rf"_all_\w+_firstseg{_NII}", "regions", 2),
    (rf"_desc-preproc_pet{_NII}", "pet", 1),
    (rf"/pet_linear/[^/]*_desc-Crop_[^/]*_pet{_NII}", "pet", 2),
    (rf"/pet_linear/[^/]*_suvr-[^/]*_pet{_NII}", "pet", 0),
]
_SOURCE_ENTITIES = ("acq", "trc", "ce", "rec", "dir", "run")
_SKIPPED = re.compile(r"/\.|/(work|fsaverage\w*|[^/]+\.bedpostX)/")
VisitKey = tuple[str, str]
Sessions = dict[str, set[str]]


@dataclass(frozen=True)
class _Found:
    path: Path
    kind: str
    rank: int
    role: str
    base: str

    @property
    def entities(self) -> dict[str, str]:
        return parse_name(self.path)[0]

    @property
    def in_template(self) -> bool:
        return self.entities.get("space") not in _NATIVE_SPACES

    @property
    def source(self) -> tuple[str, ...]:
        """What tells one acquisition of a session from another."""
        return tuple(f"{key}-{self.entities[key]}" for key in _SOURCE_ENTITIES if key in self.entities)


def _recognise(path: Path) -> _Found | None:
    for pattern, kind, rank in _LAYOUTS:
        if match := re.search(pattern, path.as_posix()):
            text, is_map = path.as_posix(), "map" in match.groupdict()
            base = text[: match.start("map")] + text[match.end("map") :] if is_map else text
            return _Found(path, kind, rank, _ROLES[match["map"].casefold()] if is_map else kind, base)
    return None


def _visit_of(path: Path, folder: Path, people: People, sessions: Sessions) -> VisitKey | None:
    """By the entities in the path, else by a folder or file named with a person's id."""
    parts = [folder.name, *path.relative_to(folder).parts]
    named = [re.search(rf"(?:^|[/_]){key}-([A-Za-z0-9]+)", "/".join(parts)) for key in ("sub", "ses")]
    guesses = (
        people.find(text, path) for part in parts for text in (part, re.sub(r"_(all_.*|dti.*|[^_]*)$", "", part))
    )
    person = f"sub-{named[0][1]}" if named[0] else next(filter(None, guesses), None)
    if person is None:
        return None
    own = sessions.get(person, set())
    if named[1] and own != {""}:  # Clinica names a session even where the dataset has none.
        return person, f"ses-{named[1][1]}"
    return person, next(iter(own)) if len(own) == 1 else ""


def _allowed(found: _Found, visit: VisitKey, filters: dict[str, dict]) -> bool:
    wanted = filters.get({"maps": "dwi", "regions": "roi"}.get(found.kind, found.kind).casefold(), {})
    entities = found.entities | dict(part.split("-", 1) for part in visit if part)
    short = {"acquisition": "acq", "tracer": "trc", "reconstruction": "rec", "direction": "dir"}
    short |= {"subject": "sub", "session": "ses"}
    return all(
        (own := entities.get(short.get(key, key))) in (value if isinstance(value, list) else [value])
        or (own is not None and (value == "*" or own.lstrip("0") == str(value)))
        for key, value in wanted.items()
        if key not in ("suffix", "datatype", "extension")
    )


def _best(options: Sequence[_Found], shared: bool = False) -> list[_Found]:
    """The files of the one best base. The person's own space comes first, as a warp removes the atrophy."""
    # SUVR is read in the template's space in any case.
    order = {found: (found.in_template != (shared or found.kind == "pet"), found.rank) for found in options}
    best = [found for found in options if order[found] == min(order.values())]
    if rival := next((found for found in best if found.base != best[0].base), None):
        raise InputError(
            f"{best[0].path} and {rival.path} could each serve: point --derivatives at one of them, or choose "
            'with --bids-filter-file, such as {"dwi": {"model": "tensor"}}'
        )
    return best


def _regions_for(image: _Found, segmentations: Sequence[_Found]) -> dict[str, str]:
    """A segmentation serves an image in its own space: from the same run of a tool, or in the same ``space``."""
    space = image.entities.get("space")
    # Older QSIPrep calls its anatomy's space T1w in diffusion names, and leaves it out of the anatomy's own.
    same = [s for s in segmentations if s.entities.get("space") == (None if space == "T1w" else space)]
    same = [s for s in same if image.kind == "T1w" or "desc" in s.entities]
    if image.kind != "T1w" and space not in ("ACPC", "T1w"):
        return {}
    if image.path.suffix == ".mgz":
        same = [s for s in same if s.path.parent == image.path.parent]
    own_run = [s for s in same if s.source == image.source] or [s for s in same if not s.source or image.kind != "T1w"]
    return {"regions": str(_best(own_run)[0].path)} if own_run else {}


def _scan(visit: VisitKey, best: Sequence[_Found], segmentations: Sequence[_Found]) -> Scan:
    first = best[0]
    files = {found.role: str(found.path) for found in sorted(best, key=lambda found: found.role != "FA")}
    if {"L2", "L3"} <= set(files) and "RD" in files:
        del files["L2"], files["L3"]
    companions = {end: Path(re.sub(_NII, f".{end}", str(first.path))) for end in ("bval", "bvec", "json")}
    files |= {end: str(companions[end]) for end in ("bval", "bvec") if first.kind == "dwi" and companions[end].exists()}
    files |= {} if first.kind == "pet" else _regions_for(first, segmentations)
    done = (
        ["corrected"]
        + ["registered"] * first.entities.get("space", "").startswith("MNI")
        + ["normalised"] * ("suvr" in first.entities)
    )
    space = [f"space-{first.entities['space']}"] if "space" in first.entities else []
    return Scan(
        participant_id=visit[0],
        session_id=visit[1],
        modality="dwi" if first.kind == "maps" else first.kind,
        stem="_".join([*filter(None, visit), *first.source, *space]),
        files=files,
        sidecars=[str(companions["json"])] if companions["json"].is_file() and first.path.suffix != ".mgz" else [],
        done=done,
    )


def _derived_scans(
    visit: VisitKey, found: Sequence[_Found], segmentations: Sequence[_Found], shared: bool
) -> Iterator[Scan]:
    has_maps = any(f.kind == "maps" for f in found)
    groups = defaultdict(list)
    for file in found:
        if file.kind not in ("regions", "dwi" if has_maps else ""):
            groups[file.kind, file.source].append(file)
    for options in groups.values():
        yield _scan(visit, _best(options, shared), segmentations)


def _files_in(
    folder: Path, filter_file: Path | None, people: People, sessions: Sessions
) -> Iterator[tuple[VisitKey, _Found]]:
    filters = read_filters(filter_file)
    for path in sorted(folder.rglob("*")):
        found = None if _SKIPPED.search(f"/{path.relative_to(folder).as_posix()}") else _recognise(path)
        if found and (visit := _visit_of(path, folder, people, sessions)) and _allowed(found, visit, filters):
            yield visit, found


def with_other_tools(
    scans: Sequence[Scan], folders: Sequence[Path], filter_file: Path | None, own_folder: Path | None, shared: bool
) -> list[Scan]:
    """The dataset's scans, with a session's modality replaced wherever one of ``folders`` has it.

    ``own_folder`` is the dataset if it is itself a derivative, whose segmentations serve too. With ``shared``, the
    study has one label image for all, so images in a template's space are preferred.
    """
    sessions: Sessions = defaultdict(set)
    by_visit: dict[VisitKey, list[_Found]] = defaultdict(list)
    for scan in scans:
        sessions[scan.participant_id].add(scan.session_id)
    people = People(sessions)
    for folder in [*folders, *filter(None, [own_folder])]:
        files = list(_files_in(folder, filter_file, people, sessions))
        if not files and folder != own_folder:
            raise InputError(f"--derivatives {folder}: no output of a known tool for a known person was found there")
        for visit, found in files:
            by_visit[visit] += [found] if folder != own_folder or found.kind == "regions" else []

    def segmentations(person: str, session: str) -> list[_Found]:
        own, blended = ([f for f in by_visit.get((person, s), []) if f.kind == "regions"] for s in (session, ""))
        # QSIPrep aligns every session to one anatomy, and says so by the space.
        return [] if shared else own or [found for found in blended if found.entities.get("space") == "ACPC"]

    derived = [
        scan
        for (person, session), found in by_visit.items()
        if session or len(sessions[person]) < 2  # An anatomy blended from several sessions is no visit's.
        for scan in _derived_scans((person, session), found, segmentations(person, session), shared)
    ]
    replaced = {(scan.participant_id, scan.session_id, scan.modality) for scan in derived}
    kept = [scan for scan in scans if (scan.participant_id, scan.session_id, scan.modality) not in replaced]
    for scan in [scan for scan in kept if scan.modality != "pet"]:  # FIRST, for one, labels the raw scan.
        image = _Found(scan.source, scan.modality, 0, "", "")
        scan.files |= _regions_for(image, segmentations(scan.participant_id, scan.session_id))
    return sorted(kept + derived, key=lambda scan: scan.key)

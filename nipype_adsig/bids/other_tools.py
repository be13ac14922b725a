"""Scans as other tools leave them: which file plays which role, and what is done already."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nipype_adsig.bids.acquisition.makers import is_longitudinal, maker_of
from nipype_adsig.bids.outputs.output_names import OutputNames, VisitKey
from nipype_adsig.bids.scans import (
    Companions,
    Scan,
    dataset_images,
    files_under,
    parse_name,
    passes_filter,
    read_filters,
    why_no_scan,
)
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
    (rf"_desc-aseg_dseg{_NII}", "regions", 1),
    (rf"_desc-aparcaseg_dseg{_NII}", "regions", 0),
    (r"/mri/aseg\.mgz$", "regions", 3),
    (r"/mri/aparc\+aseg\.mgz$", "regions", 2),
    (rf"_all_\w+_firstseg{_NII}", "regions", 2),
    (rf"_desc-preproc_pet{_NII}", "pet", 1),
    (rf"_desc-suvr_pet{_NII}", "pet", 2),
    (rf"/pet_linear/[^/]*_desc-Crop_[^/]*_pet{_NII}", "pet", 2),
    (rf"/pet_linear/[^/]*_suvr-[^/]*_pet{_NII}", "pet", 0),
    (rf"/pet/preprocessing/.*_suvr-[^/]*_fwhm-[^/]*_pet{_NII}", "pet", 5),
    (rf"/pet/preprocessing/.*_suvr-[^/]*_mask-[^/]*_pet{_NII}", "pet", 4),
    (rf"/pet/preprocessing/.*_suvr-[^/]*_pet{_NII}", "pet", 3),
]
_SOURCE_ENTITIES = ("acq", "trc", "ce", "rec", "dir", "run")
SKIPPED = r"work|fsaverage\w*|.+\.bedpostX"
Sessions = dict[str, set[str]]


@dataclass(frozen=True)
class _Found:
    path: Path
    kind: str
    rank: float
    role: str
    base: str

    @property
    def entities(self) -> dict[str, str]:
        return parse_name(Path(self.base))[0]

    @property
    def by_qsiprep(self) -> bool:
        """QSIPrep turns the head to the AC-PC line, and before 1.0 its names did not say so."""
        return self.entities.get("space") == "ACPC" or maker_of(self.path).startswith("QSI")

    @property
    def in_template(self) -> bool:
        return self.entities.get("space") not in _NATIVE_SPACES

    @property
    def source(self) -> tuple[str, ...]:
        """What tells one acquisition of a session from another."""
        return tuple(f"{key}-{self.entities[key]}" for key in _SOURCE_ENTITIES if key in self.entities)


def _by_own_model(path: Path) -> Path:
    """Before 1.2, QSIRecon's dipy_dki names its FA model-tensor, and the other maps of that fit model-dki."""

    def sibling(model: str, param: str) -> Path:
        return path.with_name(path.name.replace("_model-tensor_param-fa_", f"_model-{model}_param-{param}_"))

    misnamed = sibling("dki", "md").exists() and not (sibling("tensor", "md").exists() or sibling("dki", "fa").exists())
    return sibling("dki", "fa") if misnamed else path


def _recognise(path: Path) -> _Found | None:
    text = (_by_own_model(path) if "_model-tensor_param-fa_" in path.name else path).as_posix()
    for pattern, kind, rank in _LAYOUTS:
        if match := re.search(pattern, text):
            is_map = "map" in match.groupdict()
            base = text[: match.start("map")] + text[match.end("map") :] if is_map else text
            found = _Found(path, kind, rank, _ROLES[match["map"].casefold()] if is_map else kind, base)
            # Beside fMRIPrep's T1, QSIPrep's has been resampled once more.
            return replace(found, rank=rank + 0.5) if kind == "T1w" and found.by_qsiprep else found
    return None


def _allowed(found: _Found, visit: VisitKey, filters: dict[str, dict]) -> bool:
    wanted = filters.get({"maps": "dwi", "regions": "roi"}.get(found.kind, found.kind).casefold(), {})
    return passes_filter(found.entities | dict(part.split("-", 1) for part in visit if part), wanted)


def _best(options: Sequence[_Found], shared: bool = False) -> list[_Found]:
    """The files of the one best base. The person's own space comes first, as a warp removes the atrophy."""
    # SUVR is read in the template's space in any case.
    order = {found: (found.in_template != (shared or found.kind == "pet"), found.rank) for found in options}
    best = [found for found in options if order[found] == min(order.values())]
    if rival := next((found for found in best if found.base != best[0].base), None):
        own = best[0].entities
        key = next((key for key in own | rival.entities if own.get(key) != rival.entities.get(key)), None)
        name = {"maps": "dwi", "regions": "roi"}.get(rival.kind, rival.kind).casefold()
        raise InputError(
            f"{best[0].path} and {rival.path} could each serve: point --derivatives at one of them"
            + (f", or choose with --bids-filter-file, such as {json.dumps({name: {key: own.get(key)}})}" if key else "")
        )
    return best


def _share_space(image: _Found, labels: _Found) -> bool:
    space = image.entities.get("space")
    # Older QSIPrep calls its anatomy's space T1w in diffusion names, and leaves it out of the anatomy's own.
    if labels.entities.get("space") != (None if space == "T1w" else space):
        return False
    if image.kind != "T1w":
        # Other tools' T1w is another space than QSIPrep's, and nothing in the name tells them apart.
        beside = labels.path.parents[1] in image.path.parents and maker_of(labels.path) == maker_of(image.path)
        return space in ("ACPC", "T1w") and "desc" in labels.entities and (labels.by_qsiprep or beside)
    if image.path.suffix == ".mgz":
        return labels.path.parent == image.path.parent
    return image.by_qsiprep == labels.by_qsiprep and not is_longitudinal(labels.path)


def _regions_for(image: _Found, segmentations: Sequence[_Found]) -> dict[str, str]:
    """A segmentation serves an image in its own space: from the same run of a tool, or in the same ``space``."""
    same = [labels for labels in segmentations if _share_space(image, labels)]
    own_run = [s for s in same if s.source == image.source] or [s for s in same if not s.source or image.kind != "T1w"]
    return {"regions": str(_best(own_run)[0].path)} if own_run else {}


def _scan(visit: VisitKey, best: Sequence[_Found], segmentations: Sequence[_Found]) -> Scan:
    first = best[0]
    files = {found.role: str(found.path) for found in sorted(best, key=lambda found: found.role != "FA")}
    files = {"SUVR": files["pet"]} if first.entities.get("desc") == "suvr" else files
    if {"L2", "L3"} <= set(files) and "RD" in files:
        del files["L2"], files["L3"]
    companions = {end: Path(re.sub(_NII, f".{end}", str(first.path))) for end in ("bval", "bvec", "json")}
    files |= {end: str(companions[end]) for end in ("bval", "bvec") if first.kind == "dwi" and companions[end].exists()}
    files |= {} if first.kind == "pet" else _regions_for(first, segmentations)
    done = ["corrected"]
    if first.entities.get("space", "").startswith(("MNI", "Ixi549")):
        done.append("registered")
    if "suvr" in first.entities or "SUVR" in files:
        done.append("normalised")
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


def _outputs_in(folder: Path) -> list[_Found]:
    """All that is recognised, less FreeSurfer's templates, which blend a person's visits."""
    found = list(filter(None, map(_recognise, files_under(folder, SKIPPED))))
    subjects = {file.path.parents[1] for file in found if file.path.suffix == ".mgz"}
    bases = {subject.name.partition(".long.")[2] for subject in subjects}
    templates = {s for s in subjects if ".long." not in s.name and (s.name in bases or (s / "base-tps").exists())}
    return [file for file in found if file.path.parents[1] not in templates]


def _one_stream(by_visit: dict[VisitKey, list[_Found]]) -> dict[VisitKey, list[_Found]]:
    """FreeSurfer's two streams give other volumes, so the longitudinal one is preferred only if every visit has it."""
    streams = {
        visit: {is_longitudinal(file.path) for file in found if file.path.suffix == ".mgz"}
        for visit, found in by_visit.items()
    }
    wanted = all(True in own for own in streams.values() if own)
    return {
        visit: [
            f for f in found if f.path.suffix != ".mgz" or len(streams[visit]) < 2 or is_longitudinal(f.path) == wanted
        ]
        for visit, found in by_visit.items()
    }


def _raw_images(root: Path | None, scans: Sequence[Scan]) -> list[Path]:
    """Also those that a filter left out, since one that chooses among derivatives leaves out all that is raw."""
    if root is None:
        return [scan.source for scan in scans]
    return [path for path in dataset_images(root) if not why_no_scan(path, root)]


def _visit_named(path: Path) -> VisitKey:
    entities = parse_name(path)[0]
    return f"sub-{entities['sub']}", f"ses-{entities['ses']}" if "ses" in entities else ""


def _sessions(images: Sequence[Path]) -> Sessions:
    sessions: Sessions = defaultdict(set)
    for person, session in map(_visit_named, images):
        sessions[person].add(session)
    return sessions


def _add_raw_sidecars(derived: Sequence[Scan], images: Sequence[Path], root: Path) -> None:
    """PETPrep and Clinica drop the tracer's name and the time of injection, which the raw scan's sidecars hold."""
    companions = Companions(root)
    raw = defaultdict(list)
    for path in [path for path in images if parse_name(path)[1] == "pet"]:
        raw[_visit_named(path)].append(path)
    for scan in [scan for scan in derived if scan.modality == "pet"]:
        own = parse_name(scan.source)[0]
        sources = {
            path: [own.get(key) == parse_name(path)[0].get(key) for key in ("task", *_SOURCE_ENTITIES) if key in own]
            for path in raw[scan.participant_id, scan.session_id]
        }
        fitting = [path for path, agreements in sources.items() if all(agreements)]
        exact = [path for path in fitting if parse_name(path)[0].keys() - {"ses"} <= own.keys()]
        if len(found := exact or fitting) == 1:
            scan.sidecars = [*companions.of(found[0]), *scan.sidecars]


def unclaimed_outputs(root: Path, folder: Path) -> list[Path]:
    """The outputs in a tool's folder whose names tie them to no visit of the dataset."""
    sessions = _sessions(_raw_images(root, []))
    names = OutputNames(sessions)
    visits = {found.path: names.visit_of(found.path, folder) for found in _outputs_in(folder)}
    return [
        path
        for path, visit in visits.items()
        if visit is None or (path.suffix == ".mgz" and not visit[1] and len(sessions.get(visit[0], ())) > 1)
    ]


def with_other_tools(
    scans: Sequence[Scan],
    folders: Sequence[Path],
    filter_file: Path | None,
    own_folder: Path | None,
    shared: bool,
    root: Path | None = None,
    further: Sequence[Path] = (),
) -> list[Scan]:
    """The dataset's scans, with a session's modality replaced wherever one of ``folders`` has it.

    ``own_folder`` is the dataset if it is itself a derivative, whose segmentations serve too. With ``shared``, the
    study has one label image for all, so images in a template's space are preferred. ``root`` is the dataset's folder.
    ``further`` are files of other maps that the study reads, which may be all that a folder gives.
    """
    images = _raw_images(root, scans)
    filters = read_filters(filter_file)
    sessions = _sessions(images)
    names = OutputNames(sessions)
    by_visit: dict[VisitKey, list[_Found]] = defaultdict(list)
    for folder in [*folders, *filter(None, [own_folder])]:
        placed = [(names.visit_of(found.path, folder), found) for found in _outputs_in(folder)]
        files = [(visit, found) for visit, found in placed if visit and _allowed(found, visit, filters)]
        if not files and folder != own_folder and not any(path.is_relative_to(folder) for path in further):
            allowed = f" that {filter_file} allows" if filter_file else ""
            raise InputError(
                f"--derivatives {folder}: no output of a known tool was found there for a person and visit of the "
                f"dataset{allowed}"
            )
        for visit, found in files:
            by_visit[visit] += [found] if folder != own_folder or found.kind == "regions" else []
    by_visit = _one_stream(by_visit)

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
    if root:
        _add_raw_sidecars(derived, images, root)
    replaced = {(scan.participant_id, scan.session_id, scan.modality) for scan in derived}
    kept = [scan for scan in scans if (scan.participant_id, scan.session_id, scan.modality) not in replaced]
    for scan in [scan for scan in kept if scan.modality != "pet"]:  # FIRST, for one, labels the raw scan.
        image = _Found(scan.source, scan.modality, 0, "", str(scan.source))
        scan.files |= _regions_for(image, segmentations(scan.participant_id, scan.session_id))
    return sorted(kept + derived, key=lambda scan: scan.key)

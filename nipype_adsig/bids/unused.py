"""The images that will not be used, and why."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nipype_adsig.bids.other_tools import unclaimed_outputs
from nipype_adsig.bids.scans import (
    MODALITY_OF_SUFFIX,
    Scan,
    dataset_images,
    parse_name,
    passes_filter,
    read_filters,
    why_no_scan,
)
from nipype_adsig.modalities import MODALITIES

_FIELD_MAPS = ("epi", "phasediff", "phase1", "phase2", "fieldmap", "magnitude", "magnitude1", "magnitude2")


def _why_passed_over(path: Path, root: Path, peers: Sequence[Scan], filters: dict[str, dict]) -> str:
    """``peers`` are the session's scans of the image's modality that are used."""
    entities, suffix = parse_name(path)
    modality = MODALITY_OF_SUFFIX[suffix]
    wanted = filters.get(modality.casefold(), {})
    if others := [scan.source for scan in peers if not scan.source.is_relative_to(root / scan.participant_id)]:
        return f"--derivatives gives {others[0].name} in its place"
    if not passes_filter(entities, wanted) or {suffix, str(wanted.get("suffix"))} == {"T1w", "UNIT1"}:
        return "--bids-filter-file leaves it out"
    if suffix == "UNIT1" and peers:
        return "its session has a T1w image, which is preferred"
    return MODALITIES[modality].acquisition.why_unused


def unused_images(
    root: Path, scans: Sequence[Scan], filter_file: Path | None = None, derivatives: Sequence[Path] = ()
) -> list[tuple[Path, str]]:
    """Each image of the dataset that is in none of ``scans``, and each output in ``derivatives`` that is no visit's.

    ``scans`` are all that were found, before ``--participant-label`` and ``--exclude`` narrow them.
    """
    root = root.absolute()
    filters = read_filters(filter_file)
    used = {Path(file) for scan in scans for part in scan.parts for file in part.files.values()}
    peers = defaultdict(list)
    for scan in scans:
        peers[scan.participant_id[4:], scan.session_id[4:], scan.modality].append(scan)
    unused = []
    for path in [path for path in dataset_images(root) if path not in used]:
        entities, suffix = parse_name(path)
        if suffix in _FIELD_MAPS:
            reason = "it is a field map, but corrects no diffusion scan that is used"
        elif not (reason := why_no_scan(path, root) or ""):
            own = peers[entities["sub"], entities.get("ses", ""), MODALITY_OF_SUFFIX[suffix]]
            reason = _why_passed_over(path, root, own, filters)
        unused.append((path, reason))
    stray = "its folder's name ties it to no person and session of the dataset"
    return unused + [(path, stray) for folder in derivatives for path in unclaimed_outputs(root, folder)]

"""Other models' diffusion maps, such as free water or NODDI, joined to the scans that they were fitted to."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from nipype_adsig.bids.other_tools import SKIPPED
from nipype_adsig.bids.scans import Scan, files_under, parse_name, passes_filter, read_filters, scan_of
from nipype_adsig.core.maps import map_name
from nipype_adsig.errors import InputError

_NAME = re.compile(r"sub-[^_]+_(.*_)?param-(?P<name>[A-Za-z][A-Za-z0-9]*)_(.*_)?dwimap\.nii(\.gz)?")
_ACQUISITION = ("acq", "ce", "rec", "dir", "run")


def find_further_maps(folder: Path, names: Collection[str]) -> list[Path]:
    matches = (
        (path, _NAME.fullmatch(path.name))
        for path in (files_under(folder, f"{SKIPPED}|derivatives|sourcedata") if names else [])
    )
    return [path for path, match in matches if match and map_name(match["name"]) in names]


def _belongs(path: Path, scan: Scan) -> bool:
    """In the scan's space, and of its acquisition or of several that were merged."""
    own, theirs = parse_name(path)[0], parse_name(Path(f"{scan.stem}_dwi"))[0]
    return own.get("space") == theirs.get("space") and all(own[k] == theirs.get(k) for k in _ACQUISITION if k in own)


def _the_one(paths: Sequence[Path], wanted: dict) -> Path:
    """The plainest; the filter only settles a tie, since one that chooses the tensor's model would leave out all."""
    rank = {p: (not passes_filter(e := parse_name(p)[0], wanted), "desc" in e, -len(e)) for p in paths}
    first, *rivals = [path for path in rank if rank[path] == min(rank.values())]
    if rivals:
        raise InputError(
            f"{first} and {rivals[0]} could each serve: point --derivatives at one, or choose with --bids-filter-file"
        )
    return first


def with_further_maps(
    scans: Sequence[Scan], files: Sequence[Path], filter_file: Path | None, shared: bool
) -> list[Scan]:
    """The scans with the maps among their files. Only in a ``shared`` space does a map need no FA and MD beside it."""
    wanted = read_filters(filter_file).get("dwi", {})
    by_visit: dict[tuple[str, str], list[Scan]] = defaultdict(list)
    for scan in scans:
        if scan.modality == "dwi":
            by_visit[scan.participant_id, scan.session_id].append(scan)
    added = []
    options = defaultdict(list)
    for path in files:
        alone = scan_of(path, "dwi", {})
        peers = by_visit[alone.participant_id, alone.session_id]
        if shared and not any(_belongs(path, scan) for scan in peers):
            peers.append(alone)
            added.append(alone)
        for scan in [scan for scan in peers if _belongs(path, scan)]:
            options[scan.key, map_name(parse_name(path)[0]["param"])].append(path)
    if files and not options:
        raise InputError(
            f"{files[0]} has no diffusion scan in its own space, which placing the regions needs: add the folder of "
            "the preprocessed scan, or of its FA and MD, to --derivatives"
        )
    by_key = {scan.key: scan for scan in (*scans, *added)}
    for (key, name), paths in options.items():
        by_key[key].files[name] = str(_the_one(paths, wanted))
    return sorted(by_key.values(), key=lambda scan: scan.key)

"""Finding a session's field maps, and the diffusion runs that BIDS says they are for."""

from pathlib import Path, PureWindowsPath
from typing import Any

from nipype_adsig.bids.acquisition.run_headers import RunHeader, read_run_header
from nipype_adsig.bids.scans import Companions, Scan, parse_name, read_json_object, scan_of
from nipype_adsig.errors import InputError

# By the suffix of a field map's main image: its kind, and the suffixes that can fill each further role.
_MAGNITUDE: dict[str, tuple[str, ...]] = {"magnitude": ("magnitude1", "magnitude", "magnitude2")}
_KINDS: dict[str, tuple[str, dict[str, tuple[str, ...]]]] = {
    "epi": ("epi", {}),
    "dwi": ("epi", {}),
    "phasediff": ("phasediff", _MAGNITUDE | {"magnitude2": ("magnitude2",)}),
    "phase1": ("phases", {"phase2": ("phase2",)} | _MAGNITUDE | {"magnitude2": ("magnitude2",)}),
    "fieldmap": ("fieldmap", _MAGNITUDE),
}


def find_fieldmaps(session: Path, companions: Companions) -> list[Scan]:
    """Those in the ``fmap`` folder of a session, or of a person who has no sessions."""
    images = [path for pattern in ("*.nii", "*.nii.gz") for path in (session / "fmap").glob(f"sub-{pattern}")]
    by_name = {path.name.split(".")[0]: path for path in sorted(images)}
    found = []
    for name, path in by_name.items():
        (entities, suffix), stem = parse_name(path), name.rpartition("_")[0]
        if suffix not in _KINDS or entities.get("part", "mag") != "mag":
            continue
        files = {"epi" if suffix == "dwi" else suffix: str(path)}
        sidecars = companions.of(path)
        for role, suffixes in _KINDS[suffix][1].items():
            if others := [by_name[f"{stem}_{other}"] for other in suffixes if f"{stem}_{other}" in by_name]:
                files[role] = str(others[0])
        if "phase2" in files:
            sidecars = companions.of(Path(files["phase2"])) + sidecars
        found.append(scan_of(path, "fmap", files | companions.gradients(path), sidecars))
    return found


def as_fieldmap(run: RunHeader) -> Scan:
    """A diffusion run whose b0 volumes serve another's correction. A table that does not fit it is left behind."""
    table = {role: run.scan.files[role] for role in ("bval", "bvec") if run.gradients}
    return run.scan.model_copy(update={"modality": "fmap", "files": {"epi": str(run.scan.source)} | table})


def _listed(metadata: dict[str, Any], key: str) -> set[str]:
    value = metadata.get(key) or []
    return set(map(str, value if isinstance(value, list) else [value]))


def _stem(path: str) -> str:
    """A BIDS file's name holds its person and session, so it says all that a URI or a relative path does."""
    return PureWindowsPath(path.rpartition(":")[2]).name.split(".")[0]


def _serves(fieldmap: Scan, runs: list[RunHeader]) -> bool:
    try:
        metadata = fieldmap.metadata()
    except InputError:
        return True  # It may be theirs, and preprocessing will say that it is broken.
    identifiers, intended = _listed(metadata, "B0FieldIdentifier"), _listed(metadata, "IntendedFor")
    sources = {source for run in runs for source in _listed(run.metadata, "B0FieldSource")}
    if sources and identifiers:
        return bool(identifiers & sources)
    if intended:
        return any(_stem(run.scan.source.name) in map(_stem, intended) for run in runs)
    # With no link to it, a field map is for diffusion only if its name or its gradient table says so.
    entities, suffix = parse_name(fieldmap.source)
    named = any(word in entities.get("acq", "").casefold() for word in ("dwi", "dti", "dmri", "diff"))
    return suffix == "dwi" or named or "bval" in fieldmap.files


def fieldmaps_for(runs: list[RunHeader], candidates: list[Scan]) -> list[Scan]:
    """B0FieldSource decides where there is one, else IntendedFor. Those of the first run come first."""
    serving = [fieldmap for fieldmap in candidates if _serves(fieldmap, runs)]
    return sorted(serving, key=lambda fieldmap: not _serves(fieldmap, runs[:1]))


def _echo_time(fieldmap: Scan, role: str) -> Any:
    own = [Path(path) for path in fieldmap.sidecars if parse_name(Path(path))[1] == role]
    return {key: value for path in own for key, value in read_json_object(path).items()}.get("EchoTime")


def describe_fieldmap(fieldmap: Scan) -> dict[str, Any]:
    """As a workflow's ``fieldmaps`` input takes it: ``kind``, ``metadata``, and a ``<role>_file`` for each file."""
    kind = _KINDS[next(iter(fieldmap.files))][0]
    files = {f"{role}_file": path for role, path in fieldmap.files.items() if role != "magnitude2"}
    try:
        header = read_run_header(fieldmap) if kind == "epi" else None
        metadata = header.metadata if header else fieldmap.metadata()
        if kind == "phases":
            metadata |= {f"EchoTime{echo}": _echo_time(fieldmap, f"phase{echo}") for echo in (1, 2)}
    except InputError:
        metadata = {}
    return {"kind": kind, **files, "metadata": metadata}

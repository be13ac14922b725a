"""Keeping PET tracers apart."""

from collections.abc import Sequence

from nipype_adsig.dataset.scans import Scan, parse_name
from nipype_adsig.dataset.tables import column_key
from nipype_adsig.errors import InputError

UNNAMED = "unnamed"


def tracer_of(scan: Scan) -> str:
    return parse_name(scan.source)[0].get("trc") or str(scan.metadata().get("TracerName", UNNAMED))


def _key(tracer: str) -> str:
    """One tracer goes by several names."""
    key = column_key(tracer).removeprefix("18f").removeprefix("11c")
    return {"flortaucipir": "av1451", "ftp": "av1451", "t807": "av1451", "florbetapir": "av45"}.get(key, key)


def with_tracer(scans: Sequence[Scan], tracer: str | None) -> list[Scan]:
    """The scans, less the PET scans of any other tracer."""
    if tracer is None:
        return list(scans)
    tracers = {scan.key: tracer_of(scan) for scan in scans if scan.modality == "pet"}
    if _key(tracer) not in map(_key, tracers.values()):
        raise InputError(
            f"no PET scan has the tracer {tracer}; there are: {', '.join(sorted(set(tracers.values()))) or 'none'}"
        )
    return [scan for scan in scans if _key(tracers.get(scan.key, tracer)) == _key(tracer)]


def only_tracer(scans: Sequence[Scan]) -> str | None:
    names = {_key(name): name for name in sorted(tracer_of(scan) for scan in scans if scan.modality == "pet")}
    if len(names) > 1:
        raise InputError(f"the PET scans have the tracers {' and '.join(names.values())}: choose one with --tracer")
    return next(iter(names.values()), None)

"""What can be told about a scan from its header and its small files, in milliseconds."""

import os
from pathlib import Path

from nipype_adsig.dataset.scans import Scan
from nipype_adsig.errors import InputError, UnusableScanError
from nipype_adsig.imaging.gradients import read_gradients, tensor_volumes
from nipype_adsig.imaging.images import load_image, read_header

_DIMENSIONS = {"dwi": (4,), "pet": (3, 4)}


def _looks_whole(path: Path, size: int) -> bool:
    """gzip ends with the length of what it holds."""
    if path.suffix != ".gz":
        return path.stat().st_size >= size
    with path.open("rb") as stream:
        stream.seek(-4, os.SEEK_END)
        return int.from_bytes(stream.read(), "little") == size % 2**32


def _check_image(path: Path, dimensions: tuple[int, ...]) -> tuple[int, ...]:
    shape, size = read_header(path, dimensions)
    if path.suffix != ".mgz" and not _looks_whole(path, size):
        load_image(path, len(shape))  # Only reading it can tell, since some compressors write several parts.
    return shape


def _check_gradients(scan: Scan, volumes: int) -> None:
    if missing := [f".{role}" for role in ("bval", "bvec") if role not in scan.files]:
        raise UnusableScanError("gradients", f"{scan.source.name} has no {' or '.join(missing)} file")
    tensor_volumes(read_gradients(scan.files["bval"], scan.files["bvec"], volumes))


def scan_problems(scan: Scan) -> list[UnusableScanError]:
    """Every reason found so why the scan is unusable."""
    problems = []
    for role, file in scan.files.items():
        try:
            if role not in ("bval", "bvec"):
                shape = _check_image(Path(file), _DIMENSIONS.get(role, (3,)))
                if role == "dwi":
                    _check_gradients(scan, shape[3])
        except UnusableScanError as error:
            problems.append(error)
    try:
        scan.metadata()
    except InputError as error:
        problems.append(UnusableScanError("unreadable", str(error)))
    return problems

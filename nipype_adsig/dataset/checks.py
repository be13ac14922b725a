"""What can be told about a scan from its header and its small files, in milliseconds."""

import os
from pathlib import Path

from nipype_adsig.dataset.scans import Scan
from nipype_adsig.errors import InputError, UnusableScanError
from nipype_adsig.imaging.gradients import read_gradients, tensor_volumes
from nipype_adsig.imaging.images import _check_fetched, _checked_affine, _checked_shape, load_image

_DIMENSIONS = {"dwi": (4,), "pet": (3, 4)}


def read_header(path, dimensions):  # type: ignore
    import math

    import nibabel as nib

    try:
        _check_fetched(path)
        stored = nib.load(path)
    except UnusableScanError:
        raise
    except Exception:
        load_image(path)
    shape = _checked_shape(stored, path, min(max(stored.ndim, dimensions[0]), dimensions[-1]))
    _checked_affine(stored, path)
    return shape, stored.dataobj.offset + math.prod(shape) * stored.get_data_dtype().itemsize


def _looks_whole(path: Path, size: int) -> bool:
    """gzip ends with the length of what it holds."""
    if path.suffix != ".gz":
        return path.stat().st_size >= size
    with path.open("rb") as stream:
        stream.seek(-4, os.SEEK_END)
        return int.from_bytes(stream.read(), "little") == size % 2**32


def _check_image(path: Path, dimensions: tuple[int, ...]) -> tuple[int, ...]:
    shape, size = read_header(path, dimensions)
    if not _looks_whole(path, size):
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
            if role not in ("bval", "bvec") and not file.endswith(".mgz"):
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

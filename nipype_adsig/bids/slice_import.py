"""Turning a table of 2D coronal slices, as PNG or JPEG, into a BIDS derivative dataset."""

import hashlib
import re
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from nipype_adsig import __version__
from nipype_adsig.core.regions import HIPPOCAMPUS, LABEL_TYPE, LEFT, RIGHT
from nipype_adsig.core.visit_columns import ID_COLUMNS, PERSON_COLUMNS
from nipype_adsig.errors import InputError
from nipype_adsig.files import write_json
from nipype_adsig.imaging.images import VOXEL_MM, save_image
from nipype_adsig.tables.diagnoses import LABEL_COLUMNS, find_label_column, usual_meaning, value_key
from nipype_adsig.tables.io import matching_columns, named_column, read_table, write_table
from nipype_adsig.tables.people.ids import person_key
from nipype_adsig.tables.people.visit_ids import split_id

OWNER_COLUMNS = (*PERSON_COLUMNS, "person", "patient")
FILE_COLUMNS = ("file", "filename", "path", "filepath", "image", "image_path", "image_file", "picture", "slice")
MOST_PIXELS, MOST_SLICES, LEAST_DEPTH = 1024, 128, 10
ROI_IMAGE = "space-slices_desc-roi_dseg.nii.gz"
_WHY_IDS = "without them one person's slices would be both trained and tested on, which inflates every score"


def _person_column(rows: pd.DataFrame, table: Path, given: str | None) -> str:
    if given:
        return named_column(rows, given, table, "--id-column")
    # A bare "id" that never repeats may well number the pictures.
    repeating = [column for column in matching_columns(rows, ["id"]) if rows[column].duplicated().any()]
    for column in [*matching_columns(rows, OWNER_COLUMNS), *repeating]:
        return column
    raise InputError(f"{table} has no column of person ids (name it with --id-column): {_WHY_IDS}")


def _file_column(rows: pd.DataFrame, table: Path, given: str | None) -> str:
    if given:
        return named_column(rows, given, table, "--file-column")
    found = [name for name in rows if rows[name].fillna("").str.contains(r"(?i)\.(?:png|jpe?g)$").any()]
    if len(found) != 1:
        raise InputError(f"{table} has {len(found)} columns of PNG or JPEG files: name one with --file-column")
    return found[0]


def _label_column(rows: pd.DataFrame, table: Path, given: str | None) -> str | None:
    if given:
        return named_column(rows, given, table, "--label-column")
    return find_label_column(rows, table) or next(iter(matching_columns(rows, ["label", "class"])), None)


def _participant_ids(ids: pd.Series, table: Path) -> pd.Series:
    """One BIDS id for all the spellings of a person's."""
    written = ids
    ids = ids.map(lambda text: split_id(text)[0], na_action="ignore")
    for person, own in written.groupby(ids):
        if len({split_id(text)[1] for text in own}) > 1:
            raise InputError(f"{table}: {' and '.join(own.unique()[:2])} are two visits of {person}; keep one visit")
    labels = ids.fillna("").str.replace(r"(?i)^sub[-_]|\.0$|[^a-z0-9]", "", regex=True)
    if (labels == "").any():
        raise InputError(f"{table}, line {labels.index[labels == ''][0]}: no person id; {_WHY_IDS}")
    keys = ids.map(person_key)
    # Punctuation and accents are dropped, so 1-12 and 11-2 would become one person.
    marks = keys + ids.map(lambda text: str([*map(int, re.findall(r"\d+", text.removesuffix(".0")))]))
    for _, own in marks.groupby(labels.str.casefold()):
        if len(clash := own.drop_duplicates()) > 1:
            raise InputError(f"{table}: {' and '.join(ids[clash.index])} would get one BIDS id; rename or respell one")
    return "sub-" + labels.groupby(keys).transform("max")


def _participants(rows: pd.DataFrame, people: pd.Series, label: str | None, table: Path) -> pd.DataFrame:
    """The diagnosis, and every other column that has one value a person."""
    others = rows.drop(columns=matching_columns(rows, [*LABEL_COLUMNS, *ID_COLUMNS, label or ""]))
    columns = others.loc[:, (others.groupby(people).nunique() <= 1).all()]
    if label:
        meanings = rows[label].map(lambda v: usual_meaning(v) or value_key(v), na_action="ignore")
        for person, own in meanings.dropna().groupby(people):
            if own.nunique() > 1:
                first, second = own.drop_duplicates().index[:2]
                raise InputError(f"{table}, lines {first} and {second}: {person} has two diagnoses; keep one visit")
        columns.insert(0, "diagnosis", rows[label])
    return columns.groupby(people.rename("participant_id")).first().reset_index()


def _read_picture(path: Path) -> np.ndarray:
    """Grey values from 0 to 255, as the picture is shown."""
    try:
        with Image.open(path, formats=["PNG", "JPEG"]) as picture:
            if max(picture.size) > MOST_PIXELS:
                raise InputError(f"{path} is larger than the limit of {MOST_PIXELS} pixels a side")
            grey = np.asarray(ImageOps.exif_transpose(picture).convert("F"))
            return grey / np.float32(257) if picture.mode.startswith("I") else grey
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or 'not a whole PNG or JPEG picture'}") from error


def _in_name_order(paths: Sequence[Path]) -> list[Path]:
    return sorted(set(paths), key=lambda path: (re.sub(r"\d+", lambda n: n[0].zfill(12), str(path)), path))


def _common_shape(files: dict[str, list[Path]], table: Path) -> tuple[int, int, int]:
    """(columns, slices, rows) that holds everyone's pictures, once all are known to be readable and their own."""
    owners: dict[str, tuple[str, Path]] = {}
    shape = np.array([0, LEAST_DEPTH, 0])
    for person, paths in files.items():
        if len(paths) > MOST_SLICES:
            raise InputError(f"{table}: {person} has {len(paths)} slices, more than the limit of {MOST_SLICES}")
        for path in paths:
            picture = _read_picture(path)
            shape = np.maximum(shape, [picture.shape[1], len(paths), picture.shape[0]])
            owner, first = owners.setdefault(hashlib.sha256(picture.tobytes()).hexdigest(), (person, path))
            if owner != person and np.ptp(picture):
                raise InputError(f"{first} ({owner}) and {path} ({person}) are one picture under two people")
    return tuple(shape.tolist())


def _slab(paths: Sequence[Path], shape: tuple[int, int, int]) -> np.ndarray:
    """Pictures are centred, and repeated to fill the depth, so that everyone has the same grid."""
    slices = np.zeros((len(paths), shape[0], shape[2]), np.float32)
    for canvas, path in zip(slices, paths, strict=True):
        picture = _read_picture(path)[::-1].T
        left, bottom = (np.array(canvas.shape) - picture.shape) // 2
        canvas[left : left + picture.shape[0], bottom : bottom + picture.shape[1]] = picture
    chosen = (2 * np.arange(shape[1]) + 1) * len(paths) // (2 * shape[1])
    # Zero would mean outside the scan, and the whole picture is the region.
    return np.maximum(slices[chosen].transpose(1, 0, 2), 0.001)


def _write_dataset(root: Path, files: dict[str, list[Path]], shape: tuple[int, int, int], pixel_mm: float) -> None:
    sizes = np.array([pixel_mm, 1, pixel_mm])
    affine = nib.affines.from_matvec(np.diag(sizes), sizes * (1 - np.array(shape)) / 2)
    for person, paths in files.items():
        file = root / person / "anat" / f"{person}_space-slices_desc-preproc_T1w.nii.gz"
        save_image(nib.Nifti1Image(_slab(paths, shape), affine), file)
    labels = np.full(shape, HIPPOCAMPUS.labels[RIGHT], LABEL_TYPE)
    labels[: shape[0] // 2] = HIPPOCAMPUS.labels[LEFT]
    save_image(nib.Nifti1Image(labels, affine), root / ROI_IMAGE)
    description = {"Name": "Imported 2D slices", "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
    maker = {"Name": "nipype_adsig.slice_import", "Version": __version__}
    write_json(root / "dataset_description.json", description | {"GeneratedBy": [maker]})


def import_slices(
    table: Path,
    bids_dir: Path,
    id_column: str | None = None,
    file_column: str | None = None,
    label_column: str | None = None,
    pixel_mm: float = 1.0,
    tell: Callable[[str], object] = warnings.warn,
) -> Path:
    """Stack each person's coronal T1 pictures into a slab, in the order of their file names.

    ``table`` has a row a picture: the person, the file (relative to the table) and, unless the people are only to
    be predicted, the diagnosis. ``bids_dir`` must be new or empty, and is written whole or not at all.
    ``tell`` is given a line that names the columns left out of participants.tsv, if there are any.

    Returns
    -------
    pathlib.Path
        The label image for ``--roi-image``. A picture does not say where the hippocampus is, so the two labels
        are its left and right halves.
    """
    table = Path(table)
    bids_dir = Path(bids_dir).resolve()
    if not VOXEL_MM[0] < pixel_mm < VOXEL_MM[1]:
        raise InputError(f"--pixel-mm must lie between {VOXEL_MM[0]:g} and {VOXEL_MM[1]:g}, not {pixel_mm:g}")
    if bids_dir.exists() and (not bids_dir.is_dir() or any(bids_dir.iterdir())):
        raise InputError(f"{bids_dir} is in use: choose a new or empty folder")
    rows = read_table(table, [*filter(None, (id_column, file_column)), *OWNER_COLUMNS, *FILE_COLUMNS])
    if rows.empty:
        raise InputError(f"{table} lists no pictures")
    person = _person_column(rows, table, id_column)
    file = _file_column(rows, table, file_column)
    if person == file:
        raise InputError(f"{table}: file names are not person ids; {_WHY_IDS}")
    if rows[file].isna().any():
        raise InputError(f"{table}, line {rows.index[rows[file].isna()][0]}: the row has no {file}")
    people = _participant_ids(rows[person], table)
    label = _label_column(rows, table, label_column)
    participants = _participants(rows.drop(columns=list({person, file} - {label})), people, label, table)
    kept = {person, file, label, *participants, *matching_columns(rows, ID_COLUMNS)}
    if dropped := [name for name in rows if name not in kept]:
        tell(f"Left out of participants.tsv, which holds one diagnosis and one value a person: {', '.join(dropped)}")
    paths = rows[file].map(lambda name: table.parent / name.replace("\\", "/"))
    files = {str(name): _in_name_order(list(own)) for name, own in paths.groupby(people)}
    shape = _common_shape(files, table)
    try:
        bids_dir.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=bids_dir.parent) as scratch:
            _write_dataset(root := Path(scratch) / "dataset", files, shape, pixel_mm)
            write_table(root / "participants.tsv", participants)
            root.replace(bids_dir)
    except OSError as error:
        raise InputError(f"{bids_dir}: {error.strerror}") from error
    return bids_dir / ROI_IMAGE

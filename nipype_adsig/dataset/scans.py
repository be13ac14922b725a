"""Finding a BIDS dataset's scans."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from nipype_adsig.dataset.ids import People
from nipype_adsig.dataset.tables import read_text
from nipype_adsig.errors import InputError

MODALITY_OF_MAP = {"FA": "dwi", "MD": "dwi", "RD": "dwi", "AxD": "dwi", "T1w": "T1w", "SUVR": "pet"}
MAP_OF_PARAM = {"fa": "FA", "md": "MD", "rd": "RD", "ad": "AxD"}
DATATYPES = {"dwi": "dwi", "T1w": "anat", "pet": "pet"}
_MODALITY_OF_SUFFIX = {"dwi": "dwi", "dwimap": "dwi", "T1w": "T1w", "pet": "pet"}


class Scan(BaseModel):
    """One acquisition.

    ``files`` goes by role: ``dwi``, ``bval``, ``bvec``, ``pet``, ``regions``, the eigenvalues ``L2`` and ``L3``, or
    the name of a map. ``done`` is what another tool did already: ``corrected``, ``registered``, ``normalised``.
    ``joined`` holds the further diffusion runs that go into the same fit, and ``fieldmaps`` what serves to correct
    their distortion: b0-only runs, ``fmap/*_epi`` and phase differences.
    """

    participant_id: str
    session_id: str = ""
    modality: str
    stem: str
    files: dict[str, str]
    sidecars: list[str] = []
    done: list[str] = []
    joined: list["Scan"] = []
    fieldmaps: list["Scan"] = []

    @property
    def key(self) -> str:
        return f"{self.stem}_{self.modality}"

    @property
    def source(self) -> Path:
        return Path(next(iter(self.files.values())))

    @property
    def parts(self) -> list["Scan"]:
        """The scan itself, and every run and field map that it draws on."""
        return [self, *(part for other in (*self.joined, *self.fieldmaps) for part in other.parts)]

    @property
    def maps(self) -> list[str]:
        """The maps that preprocessing will give."""
        if "pet" in self.files:
            return ["SUVR"]
        if "dwi" in self.files:
            return list(MAP_OF_PARAM.values())
        return [role for role in self.files if role in MODALITY_OF_MAP] + ["RD"] * ({"L2", "L3"} <= set(self.files))

    def metadata(self) -> dict[str, Any]:
        """The sidecars merged, the nearest winning."""
        return {key: value for path in self.sidecars for key, value in read_json_object(Path(path)).items()}


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold a JSON object")
    return content


def parse_name(path: Path) -> tuple[dict[str, str], str]:
    """A file's entities and suffix. pybids knows only some of the entities that derivatives use."""
    *pairs, suffix = path.name.split(".")[0].split("_")
    return {pair.partition("-")[0]: pair.partition("-")[2] for pair in pairs}, suffix


def describe_dataset(root: Path) -> dict[str, Any]:
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    if not (root / "dataset_description.json").exists():
        raise InputError(f"{root} has no dataset_description.json, so it is not a BIDS dataset")
    return read_json_object(root / "dataset_description.json")


def is_synthetic(root: Path) -> bool:
    return "nipype_adsig.simulate" in json.dumps(describe_dataset(root).get("GeneratedBy", ""))


def read_filters(filter_file: Path | None) -> dict[str, dict[str, Any]]:
    filters = {name.casefold(): value for name, value in (read_json_object(filter_file) if filter_file else {}).items()}
    ours = not filters or {"dwi", "t1w", "pet", "roi"} & set(filters)  # Other tools' keys may stand beside them.
    if not ours or not all(isinstance(value, dict) for value in filters.values()):
        raise InputError(f'{filter_file} must give entities under dwi, t1w or pet, such as {{"dwi": {{"run": 1}}}}')
    return filters


def _query(layout: Any, suffix: str, filter_file: Path | None) -> list[Path]:
    from bids.layout import Query

    chosen = read_filters(filter_file).get(_MODALITY_OF_SUFFIX[suffix].casefold(), {})
    try:
        query = {k: Query.NONE if v is None else Query.ANY if v == "*" else v for k, v in chosen.items()}
        paths = layout.get(return_type="file", **query | {"suffix": suffix, "extension": [".nii", ".nii.gz"]})
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{filter_file}: {' '.join(str(error).split())}") from error
    return sorted(map(Path, paths))


class Companions:
    """Finds the small files that apply to a dataset's images by the inheritance principle.

    Each folder is listed once. pybids looks inheritance up file by file, which is quadratic in the cohort.
    """

    def __init__(self, root: Path) -> None:
        self._root = root.absolute()
        self._listed: dict[Path, list[Path]] = {}

    def _in(self, folder: Path) -> list[Path]:
        if folder not in self._listed:
            small = [path for path in sorted(folder.iterdir()) if path.suffix in (".json", ".bval", ".bvec")]
            self._listed[folder] = sorted(small, key=lambda path: path.name.count("_"))
        return self._listed[folder]

    def of(self, image: Path, extension: str = ".json") -> list[str]:
        """The image's files with this extension, the nearest last."""
        entities, suffix = parse_name(image)
        return [
            str(path)
            for folder in reversed(image.absolute().parents)
            if folder.is_relative_to(self._root)
            for path in self._in(folder)
            if path.suffix == extension
            and parse_name(path)[1] == suffix
            and parse_name(path)[0].items() <= entities.items()
        ]

    def gradients(self, image: Path) -> dict[str, str]:
        """Its ``bval`` and ``bvec`` files, as far as it has them."""
        return {role: found[-1] for role in ("bval", "bvec") if (found := self.of(image, f".{role}"))}


def scan_of(path: Path, modality: str, files: dict[str, str], sidecars: Sequence[str] = ()) -> Scan:
    entities, _ = parse_name(path)
    return Scan(
        participant_id=f"sub-{entities['sub']}",
        session_id=f"ses-{entities['ses']}" if "ses" in entities else "",
        modality=modality,
        stem="_".join(f"{k}-{v}" for k, v in entities.items() if k not in ("desc", "model", "param")),
        files=files,
        sidecars=list(sidecars),
        done={"preproc": ["corrected"], "suvr": ["corrected", "registered", "normalised"]}.get(
            entities.get("desc", ""), []
        ),
    )


def _merged(scans: list[Scan]) -> list[Scan]:
    """Maps with one stem are one scan; two files in one role would overwrite each other's outputs."""
    by_key: dict[str, Scan] = {}
    for scan in scans:
        first = by_key.setdefault(scan.key, scan)
        if first is not scan and set(first.maps) & set(scan.maps):
            raise InputError(
                f"{first.source} and {scan.source.name} could each serve as the same scan: "
                "choose with --bids-filter-file, or remove one"
            )
        first.files.update(scan.files)
    return list(by_key.values())


def find_scans(root: Path, filter_file: Path | None = None) -> list[Scan]:
    """Every diffusion, T1 and PET scan, raw or derived, with its inherited sidecars and gradients."""
    from bids import BIDSLayout, BIDSLayoutIndexer

    describe_dataset(root)
    indexer = BIDSLayoutIndexer(validate=False, index_metadata=False)
    layout = BIDSLayout(root, validate=False, config=["bids", "derivatives"], indexer=indexer)
    companions = Companions(Path(layout.root))
    scans = []
    for suffix, modality in _MODALITY_OF_SUFFIX.items():
        for path in _query(layout, suffix, filter_file):
            entities, _ = parse_name(path)
            role = MAP_OF_PARAM.get(entities.get("param", "")) if suffix == "dwimap" else suffix
            folder = path.relative_to(layout.root).parts[0]
            if not role or not folder.startswith("sub-") or entities.get("part", "mag") != "mag":
                continue
            if folder != f"sub-{entities.get('sub')}":
                raise InputError(f"{path} lies in the folder of {folder} but is named for someone else")
            files = {"SUVR" if role == "pet" and entities.get("desc") == "suvr" else role: str(path)}
            files |= companions.gradients(path) if role == "dwi" else {}
            scans.append(scan_of(path, modality, files, companions.of(path)))
    return sorted(_merged(scans), key=lambda scan: scan.key)


def chosen_people(scans: Sequence[Scan], labels: Sequence[str]) -> set[str]:
    """The people that ``--participant-label`` names; everyone if it names nobody."""
    everyone = {scan.participant_id for scan in scans}
    people = People(everyone)
    found = {label: people.find(label, "--participant-label") for label in labels}
    if missing := [label for label, person in found.items() if person is None]:
        raise InputError(f"--participant-label: the dataset has no scan of {', '.join(missing)}")
    return {person for person in found.values() if person} or everyone

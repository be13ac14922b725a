"""Where everything goes in the output folder."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nipype_adsig import __version__, formats
from nipype_adsig.bids.outputs import written
from nipype_adsig.bids.scans import Scan, read_json_object
from nipype_adsig.core.maps import MAPS
from nipype_adsig.core.modality import TEMPLATE
from nipype_adsig.errors import InputError
from nipype_adsig.files import digest, write_json, write_text
from nipype_adsig.modalities import MODALITIES
from nipype_adsig.ownership import Ledger
from nipype_adsig.tables.io import read_text

GENERATOR = "nipype_adsig"
TOP_FILES = (
    "report.html",
    "preprocessing.html",
    written.REVIEW_FILE,
    "predictions.tsv",
    "quality.tsv",
    "exclusions.tsv",
)
# What BIDS has no name for. The validator heeds no pattern that ends in a slash.
_IGNORED = (
    *("*.html", "/*.tsv", "/*.json", "!/dataset_description.json", "/group", "/group-*", "/work", "log", "figures"),
    *("*_xfm.txt", "*_dwimap.*", "**/pet/*_dseg.*", "/*decisions*"),
)
_PICTURES = {"figure": "desc-roi_{}.jpg", "slices": "desc-slices_{}.jpg", "outlines": "desc-outlines_{}.svg"}
_ENDINGS = {
    "regions": "desc-roi_dseg.nii.gz",
    "mask": "desc-brain_mask.nii.gz",
    "affine": f"from-{TEMPLATE}_to-scan_mode-points_xfm.txt",
    "template_regions": f"space-{TEMPLATE}_desc-roi_dseg.nii.gz",
    "atlas": "desc-atlas_dseg.nii.gz",
    "template_atlas": f"space-{TEMPLATE}_desc-atlas_dseg.nii.gz",
} | {name: f"{own.ending}.nii.gz" for name, own in MAPS.items()}


def dataset_link(root: Path) -> str:
    """The name by which sidecars refer to a source dataset."""
    return f"{re.sub(r'[^A-Za-z0-9]', '', root.name)}{digest(root)[:4]}"


def _names_us(maker: object) -> bool:
    return isinstance(maker, dict) and maker.get("Name") == GENERATOR


@dataclass(frozen=True)
class Derivatives:
    root: Path
    study: str | None = None

    def scan_file(self, scan: Scan, role: str) -> Path:
        session = self.root / scan.participant_id / scan.session_id
        if role in _PICTURES:
            return self.root / scan.participant_id / "figures" / f"{scan.stem}_{_PICTURES[role].format(scan.modality)}"
        if role == "status":
            return self.root / scan.participant_id / "log" / f"{scan.key}_status.json"
        ending = _ENDINGS.get(role, f"param-{role.lower()}_dwimap.nii.gz")
        stem = scan.stem
        if "_space-" in stem and ending.startswith("space-"):  # A name has one space.
            if scan.is_raw:
                stem = re.sub(r"_space-[^_]+", "", stem)
            else:
                ending = ending.partition("_")[2]
        return session / MODALITIES[scan.modality].datatype / f"{stem}_{ending}"

    def status_files(self) -> list[Path]:
        return sorted(self.root.glob("sub-*/log/sub-*_status.json"))

    @property
    def group(self) -> Path:
        return self.root / (f"group-{self.study}" if self.study else "group")

    @property
    def report(self) -> Path:
        return self.root / (f"report-{self.study}.html" if self.study else "report.html")

    @property
    def overview(self) -> Path:
        """The page of outlines, which makes way for a study's report."""
        return self.root / (
            "preprocessing.html" if (self.root / "group" / written.STUDY_FILE).exists() else "report.html"
        )

    def top_ledger(self, overwrite: bool = False) -> Ledger:
        return Ledger(self.root, unrecorded=lambda: formats.unrecorded_top_files(self.root), overwrite=overwrite)

    def study_ledger(self, overwrite: bool = False) -> Ledger:
        return Ledger(self.group, unrecorded=lambda: formats.unrecorded_study_files(self.group), overwrite=overwrite)

    def scan_ledger(self, scan: Scan, overwrite: bool = False) -> Ledger:
        """One for each scan, since their jobs run side by side."""
        person = self.root / scan.participant_id
        status = self.scan_file(scan, "status")
        return Ledger(
            person,
            f".adsig-{scan.key}.json",
            lambda: formats.unrecorded_scan_files(self.root, person, status),
            overwrite,
        )

    def check_ours(self) -> None:
        """Refuse a folder in which our files would replace someone else's."""
        description = self.root / "dataset_description.json"
        if description.exists():
            makers = read_json_object(description).get("GeneratedBy")
            if not (isinstance(makers, list) and makers and _names_us(makers[0])):
                raise InputError(f"{self.root} holds another dataset: choose a new OUT_DIR")
        elif self.root.is_file():
            raise InputError(f"{self.root} is a file: choose a folder as OUT_DIR")
        elif taken := [
            path for pattern in (self.group.name, self.report.name, *TOP_FILES) for path in self.root.glob(pattern)
        ]:
            raise InputError(f"{taken[0]} was not written by adsig: choose a new OUT_DIR")

    def check_not_input(self, file: Path) -> None:
        """Refuse an input that a run would write over."""
        real = file.resolve()
        if real.is_relative_to(self.root.resolve()) or real.is_relative_to(self.group.resolve()):
            replaced = [*(self.root / name for name in TOP_FILES), *self.study_ledger().files()]
            replaced += self.root.glob(f"sub-*/**/*_{_ENDINGS['regions']}")
            if real in {path.resolve() for path in replaced}:
                raise InputError(f"{file} is an output that this run would replace: give a copy of it")

    def describe(self, source_name: str, synthetic: bool, datasets: Iterable[Path] = ()) -> None:
        """What the user has added to these two files stays."""
        name = f"Alzheimer's disease signatures of {source_name}" + (" (synthetic)" if synthetic else "")
        file, ignore_file = self.root / "dataset_description.json", self.root / ".bidsignore"
        before = read_json_object(file) if file.exists() else {}
        ours, *others = before.get("GeneratedBy") or [{}]
        now = {"Name": name, "BIDSVersion": "1.10.0", "DatasetType": "derivative"} | before
        now["GeneratedBy"] = [ours | {"Name": GENERATOR, "Version": __version__}, *others]
        if links := {dataset_link(root): root.as_uri() for root in datasets if root.is_dir()}:
            now["DatasetLinks"] = before.get("DatasetLinks", {}) | links
        if now != before:
            write_json(file, now)
        lines = read_text(ignore_file).splitlines() if ignore_file.exists() else []
        if missing := [pattern for pattern in _IGNORED if pattern not in lines]:
            write_text(ignore_file, "\n".join([*lines, *missing, ""]))


def check_outside(folder: Path, bids_dir: Path, what: str) -> None:
    """Inputs are never written to; a dataset's derivatives folder is there for outputs."""
    folder = folder.resolve()
    bids_dir = bids_dir.resolve()
    if folder.is_relative_to(bids_dir) and not folder.is_relative_to(bids_dir / "derivatives"):
        raise InputError(f"{what} {folder} lies in the dataset {bids_dir}: choose one outside it or in derivatives/")

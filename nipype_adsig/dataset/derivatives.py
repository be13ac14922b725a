"""Where everything goes in the output folder."""

import re
from dataclasses import dataclass
from pathlib import Path

from nipype_adsig import __version__
from nipype_adsig.dataset.scans import DATATYPES, MAP_OF_PARAM, Scan, read_json_object
from nipype_adsig.errors import InputError
from nipype_adsig.files import write_json, write_text

GENERATOR = "nipype_adsig"
TEMPLATE = "MNI152NLin6Asym"
_TOP_FILES = ("report*.html", "sub-*.html", "predictions.tsv", "quality.tsv", "exclusions.tsv")
_ENDINGS = {
    "regions": "desc-roi_dseg.nii.gz",
    "mask": "desc-brain_mask.nii.gz",
    "affine": f"from-{TEMPLATE}_to-scan_mode-points_xfm.txt",
    "SUVR": f"space-{TEMPLATE}_desc-suvr_pet.nii.gz",
    "template_regions": f"space-{TEMPLATE}_desc-roi_dseg.nii.gz",
    "T1w": "desc-preproc_T1w.nii.gz",
} | {name: f"model-tensor_param-{param}_dwimap.nii.gz" for param, name in MAP_OF_PARAM.items()}


@dataclass(frozen=True)
class Derivatives:
    root: Path
    study: str | None = None

    def scan_file(self, scan: Scan, role: str) -> Path:
        session = self.root / scan.participant_id / scan.session_id
        if role == "figure":
            return self.root / scan.participant_id / "figures" / f"{scan.stem}_desc-roi_{scan.modality}.jpg"
        if role == "status":
            return self.root / scan.participant_id / "log" / f"{scan.key}_status.json"
        ending, stem = _ENDINGS[role], scan.stem
        if "_space-" in stem and ending.startswith("space-"):  # A name has one space.
            ending = ending.partition("_")[2] if "SUVR" in scan.files else ending
            stem = stem if "SUVR" in scan.files else re.sub(r"_space-[^_]+", "", stem)
        return session / DATATYPES[scan.modality] / f"{stem}_{ending}"

    def status_files(self) -> list[Path]:
        return sorted(self.root.glob("sub-*/log/sub-*_status.json"))

    @property
    def group(self) -> Path:
        return self.root / (f"group-{self.study}" if self.study else "group")

    @property
    def report(self) -> Path:
        return self.root / (f"report-{self.study}.html" if self.study else "report.html")

    def check_ours(self) -> None:
        """Refuse a folder in which our files would replace someone else's."""
        description = self.root / "dataset_description.json"
        if description.exists():
            makers = read_json_object(description).get("GeneratedBy")
            if not (isinstance(makers, list) and makers and makers[0].get("Name") == GENERATOR):
                raise InputError(f"{self.root} holds another dataset: choose a new OUT_DIR")
        elif self.root.is_file():
            raise InputError(f"{self.root} is a file: choose a folder as OUT_DIR")
        elif taken := [path for pattern in (self.group.name, *_TOP_FILES) for path in self.root.glob(pattern)]:
            raise InputError(f"{taken[0]} was not written by adsig: choose a new OUT_DIR")

    def check_not_input(self, file: Path | None) -> None:
        """Refuse an input that a run would write over."""
        if file and (
            file.resolve().is_relative_to(self.group.resolve())
            or (file.resolve().parent == self.root.resolve() and any(map(file.match, _TOP_FILES)))
        ):
            raise InputError(f"{file} is an output that this run would replace: give a copy of it from another folder")

    def describe(self, source_name: str, synthetic: bool) -> None:
        name = f"Alzheimer's disease signatures of {source_name}" + (" (synthetic)" if synthetic else "")
        description = {"Name": name, "BIDSVersion": "1.10.0", "DatasetType": "derivative"}
        description_file = self.root / "dataset_description.json"
        write_json(description_file, description | {"GeneratedBy": [{"Name": GENERATOR, "Version": __version__}]})
        write_text(self.root / ".bidsignore", "*.html\n/*.tsv\n*_xfm.txt\ngroup*/\nwork/\nlog/\nfigures/\n")


def check_outside(folder: Path, bids_dir: Path, what: str) -> None:
    """Inputs are never written to; a dataset's derivatives folder is there for outputs."""
    folder, bids_dir = folder.resolve(), bids_dir.resolve()
    if folder.is_relative_to(bids_dir) and not folder.is_relative_to(bids_dir / "derivatives"):
        raise InputError(f"{what} {folder} lies in the dataset {bids_dir}: choose one outside it or in derivatives/")

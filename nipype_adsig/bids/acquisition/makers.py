"""Which tool made a file."""

import re
from contextlib import suppress
from pathlib import Path

from nipype_adsig.bids.scans import Scan, parse_name, read_json_object
from nipype_adsig.errors import InputError

_SPELLINGS = {name.casefold(): name for name in ("QSIPrep", "QSIRecon", "fMRIPrep", "sMRIPrep", "PETPrep", "Clinica")}
# Tools that are known by their paths alone.
_BY_LAYOUT = {
    r"_all_\w+_firstseg\.": "FSL FIRST",
    r"/(t1_linear|pet_linear|dti_based_processing|pet/preprocessing)/": "Clinica",
    r"_(FA|MD|RD|L1|L2|L3)\.nii": "FSL dtifit",
}


def is_longitudinal(path: Path) -> bool:
    """Whether a file is from FreeSurfer's longitudinal stream, and so in the space of the person's template."""
    return path.suffix == ".mgz" and ".long." in path.parents[1].name


def _freesurfer(path: Path) -> str:
    stamp = path.parents[1] / "scripts" / "build-stamp.txt"
    version = re.search(r"-v?(\d+\.\d+\.\d+)", stamp.read_text(errors="replace")) if stamp.is_file() else None
    name = f"FreeSurfer {version[1]}" if version else "FreeSurfer"
    return f"{name} longitudinal" if is_longitudinal(path) else name


def _described(path: Path) -> str:
    """The first tool that the nearest description names. A raw dataset's names only its converter."""
    files = (folder / "dataset_description.json" for folder in path.parents)
    file = next(filter(Path.is_file, files), None)
    description = {}
    with suppress(InputError):
        description = read_json_object(file) if file else {}
    makers = description.get("GeneratedBy") if description.get("DatasetType") == "derivative" else None
    maker = makers[0] if isinstance(makers, list) and makers else description.get("PipelineDescription")
    if not isinstance(maker, dict) or not maker.get("Name"):
        return ""
    return f"{_SPELLINGS.get(str(maker['Name']).casefold(), maker['Name'])} {maker.get('Version', '')}".strip()


def _beside_qsiprep_series(path: Path) -> bool:
    folders = (folder for folder in path.parents if re.fullmatch(r"sub-[^_]+", folder.name))
    person = next(folders, None)
    patterns = [f"{session}dwi/*_space-{s}_desc-preproc_dwi.nii*" for s in ("T1w", "ACPC") for session in ("", "*/")]
    return person is not None and any(any(person.glob(pattern)) for pattern in patterns)


def maker_of(path: Path) -> str:
    """The tool, with its version if that is recorded; empty if nothing tells."""
    if path.suffix == ".mgz":
        return _freesurfer(path)
    if by_layout := next((tool for pattern, tool in _BY_LAYOUT.items() if re.search(pattern, path.as_posix())), None):
        return by_layout
    return _described(path) or ("QSIPrep" if "desc" in parse_name(path)[0] and _beside_qsiprep_series(path) else "")


def made_by(scan: Scan) -> str:
    """The other tools whose images and regions the scan uses, such as "FreeSurfer 7.4.1"; empty for a raw scan."""
    tool = maker_of(scan.source) or ("another tool" if scan.done else "")
    # Kurtosis fits give higher diffusivities than tensor fits do.
    if any(parse_name(Path(file))[0].get("model") == "dki" for file in scan.files.values()):
        tool += " (kurtosis fit)"
    regions = (maker_of(Path(scan.files["regions"])) or "another tool") if "regions" in scan.files else ""
    return " and ".join(dict.fromkeys(filter(None, (tool.strip(), regions))))

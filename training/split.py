"""Who is trained on and who is held out. The split was fixed before the first run, and keeps rescans together."""

import argparse
import os
from pathlib import Path

HELD_OUT = ("1000", "1003", "1023", "1004", "1024", "1107", "1119")
HELD_OUT_RESCANS = (("1003", "1023"), ("1004", "1024"))
# Aged 54 and 83; all others in training are under 35.
OLDER = ("1113", "1125")
# It lends its skull and neck to the traced scans, which are stripped.
DONOR_HEAD = "oasis-heads/sub-OASIS10012/anat/sub-OASIS10012_T1w.nii.gz"


def traced_scans(data: Path) -> dict[str, tuple[Path, Path]]:
    """Each traced scan and its tracing, by the scan's number."""
    scans = {path.name[4:8]: path for path in data.glob("traced-*/sub-*/anat/*_T1w.nii.gz")}
    return {name: (scans[name], data / f"traced-labels/sub-{name}_dseg.nii.gz") for name in sorted(scans)}


def ixi_heads(data: Path, held_out: bool) -> list[Path]:
    """Every other head is held out. The split was fixed before any head was trained on."""
    return sorted(data.glob("ixi-heads/sub-*/anat/*_T1w.nii.gz"))[held_out::2]


def add_data_option(parser: argparse.ArgumentParser) -> None:
    folder = os.environ.get("ADSIG_TEST_DATA")
    parser.add_argument("--data", type=Path, default=folder, required=not folder, help="default: ADSIG_TEST_DATA")

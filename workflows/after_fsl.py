"""A lab's own FSL nodes, then ours: from one diffusion scan to SIFT descriptors of its hippocampus.

python after_fsl.py DWI BVAL BVEC OUT_DIR [PLUGIN]
"""

import sys
from pathlib import Path

from nipype import DataSink, Node, Workflow
from nipype.interfaces import fsl

from nipype_adsig.interfaces.features import ExtractDescriptors
from nipype_adsig.interfaces.regions import NameMaps
from nipype_adsig.workflows.dwi import init_dwi_regions_wf


def build(dwi: Path, bval: Path, bvec: Path, out_dir: Path) -> Workflow:
    bet = Node(fsl.BET(in_file=dwi, mask=True, frac=0.2, output_type="NIFTI_GZ"), name="bet")
    fit = Node(fsl.DTIFit(dwi=dwi, bvals=bval, bvecs=bvec, output_type="NIFTI_GZ"), name="dtifit")
    regions = init_dwi_regions_wf()
    maps = Node(NameMaps(), name="maps")
    describe = Node(ExtractDescriptors(descriptor="sift"), name="describe")
    sink = Node(DataSink(base_directory=str(out_dir)), name="sink")

    workflow = Workflow("lab", base_dir=out_dir / "work")
    workflow.connect([
        (bet, fit, [("mask_file", "mask")]),
        (fit, regions, [("FA", "inputnode.fa_file"), ("MD", "inputnode.md_file")]),
        (fit, maps, [("FA", "FA"), ("MD", "MD")]),
        (maps, describe, [("map_files", "map_files")]),
        (regions, describe, [("outputnode.regions_file", "regions_file"), ("outputnode.affine_file", "affine_file")]),
        (regions, sink, [("outputnode.regions_file", "@regions")]),
        (describe, sink, [("features_file", "@features")]),
    ])  # fmt: skip
    return workflow


if __name__ == "__main__":
    build(*(Path(argument).absolute() for argument in sys.argv[1:5])).run(*sys.argv[5:])

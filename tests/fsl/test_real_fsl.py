"""The workflows on a real FSL. These run only where FSLDIR is set."""

import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from nipype.interfaces.utility import Merge
from nipype.pipeline.engine import Node, Workflow
from scipy import ndimage
from scipy.spatial.transform import Rotation

from nipype_adsig.files import read_json
from nipype_adsig.imaging.images import load_image, load_labels
from nipype_adsig.simulate.cohort import simulate_cohort
from nipype_adsig.workflows import fsl

pytestmark = pytest.mark.usefixtures("real_fsl")


def run(inner, folder, **inputs):
    """The workflow's outputs by name."""
    inner.inputs.inputnode.trait_set(**{name: str(v) if isinstance(v, Path) else v for name, v in inputs.items()})
    fields = list(inner.get_node("outputnode").inputs.get())
    collect = Node(Merge(len(fields)), name="outputs")
    outer = Workflow("test", base_dir=str(folder))
    outer.config["execution"]["crashdump_dir"] = str(folder)
    outer.connect([(inner, collect, [(f"outputnode.{name}", f"in{n}") for n, name in enumerate(fields, 1)])])
    (done,) = [node for node in outer.run("Linear") if node.name == "outputs"]
    return dict(zip(fields, done.result.outputs.out, strict=True))


def raw_files(image):
    stem = str(image).removesuffix(".nii.gz")
    return {"dwi_file": image, "bval_file": f"{stem}.bval", "bvec_file": f"{stem}.bvec"}


def hippocampus_dice(outputs, truth_file):
    found, truth = load_labels(outputs["regions_file"]), load_labels(truth_file)
    assert np.allclose(found.affine, truth.affine, atol=1e-3)
    pairs = [[image.get_fdata() == label for image in (found, truth)] for label in (17, 53)]
    return np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs])


def route(outputs):
    return read_json(outputs["quality_file"])["route"]


def test_the_installation_is_accepted():
    assert fsl.require_fsl()[0].isdigit()


def test_a_plain_fit_matches_the_reference_from_a_path_with_spaces(real_data, tmp_path):
    scans = shutil.copytree(real_data / "diffusion/sub-tractor/dwi", tmp_path / "my scans")
    workflow = fsl.init_tensor_wf(denoise=False, correct_motion=False, fit="OLS")
    outputs = run(workflow, tmp_path / "work", **raw_files(scans / "sub-tractor_dwi.nii.gz"))
    (truth_file,) = (real_data / "diffusion-truth").glob("*tractor*FA*")
    found, truth = (load_image(path).get_fdata() for path in (outputs["fa_file"], truth_file))
    both = (found > 0) & (truth > 0)
    assert both.sum() > 0.9 * (truth > 0).sum()
    assert np.percentile(np.abs(found - truth)[both], 95) < 1e-4


def test_a_planted_turn_of_the_head_turns_its_bvector_back(real_data, tmp_path):
    files = raw_files(real_data / "diffusion/sub-toshiba/dwi/sub-toshiba_acq-axial_dwi.nii.gz")
    scan, bvecs = load_image(files["dwi_file"], ndim=4), np.loadtxt(files["bvec_file"])
    assert nib.aff2axcodes(scan.affine) == tuple("LAS")
    data, turn = scan.get_fdata(), Rotation.from_euler("z", 8, degrees=True).as_matrix()
    volume, middle = np.abs(bvecs[0]).argmax(), np.array(scan.shape[:3]) / 2
    data[..., volume] = ndimage.affine_transform(data[..., volume], turn, middle - turn @ middle)
    nib.save(nib.Nifti1Image(data, scan.affine), tmp_path / "turned.nii")
    run(fsl.init_tensor_wf(denoise=False), tmp_path, **{**files, "dwi_file": tmp_path / "turned.nii"})
    (rotated,) = tmp_path.rglob("join/dwi.bvec")
    assert np.degrees(np.arccos(np.loadtxt(rotated)[:, volume] @ turn @ bvecs[:, volume])) < 2.5
    # This head has a wide rim of CSF, which weighted volumes must not be stretched to cover.
    (joined,) = tmp_path.rglob("join/dwi.nii.gz")
    before, after = (volumes[..., 1:].sum() for volumes in (data, nib.load(joined).get_fdata()))
    assert after / before == pytest.approx(1, abs=0.04)


def test_regions_on_real_maps(real_data, tmp_path):
    fitted = real_data / "diffusion-truth/fitted"
    maps = {"fa_file": fitted / "dti_FA.nii.gz", "md_file": fitted / "dti_MD.nii.gz"}
    outputs = run(fsl.init_dwi_regions_wf(), tmp_path, **maps)
    assert route(outputs) == "FNIRT to template"
    assert hippocampus_dice(outputs, fitted / "parcellation.nii.gz") > 0.7


def test_regions_on_a_traced_brain(real_data, tmp_path):
    outputs = run(fsl.init_t1w_wf(), tmp_path, t1w_file=real_data / "traced-brains/sub-1001/anat/sub-1001_T1w.nii.gz")
    assert route(outputs) in ("FIRST", "FNIRT to template")
    assert hippocampus_dice(outputs, real_data / "traced-brains-truth/sub-1001_dseg.nii.gz") > 0.75


def test_a_phantoms_t1_guides_its_diffusion_scan(tmp_path):
    cohort = simulate_cohort(tmp_path / "phantom", participants=1, modalities=["T1w", "dwi"])
    t1w_file, dwi_file = sorted(cohort.glob("sub-*/*/*.nii.gz"))
    t1w_truth, dwi_truth = sorted(cohort.glob("derivatives/truth/sub-*/*/*.nii.gz"))
    t1w = run(fsl.init_t1w_wf(), tmp_path / "anat", t1w_file=t1w_file)
    own = {f"t1w_{name}": t1w[name] for name in ("mask_file", "regions_file", "affine_file")}
    workflow = fsl.init_dwi_wf(correct_motion=False)
    outputs = run(workflow, tmp_path / "dwi", **raw_files(dwi_file), t1w_file=t1w["t1w_file"], **own)
    assert route(outputs) == "FNIRT to own T1w"
    assert hippocampus_dice(t1w, t1w_truth) > 0.75 and hippocampus_dice(outputs, dwi_truth) > 0.7
    assert 0.7e-3 < read_json(outputs["measures_file"])["hippocampus_left_MD"] < 1.3e-3

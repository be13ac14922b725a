"""Semi-synthetic: free water planted in a real scan's tensors, found by our fit and by DIPY's ``fwdti``."""

from pathlib import Path
from tempfile import TemporaryDirectory

from harness import DATA, diffusion_files, finish, timed, verdict

# isort: split
import numpy as np
from dipy.core.gradients import gradient_table
from dipy.core.sphere import fibonacci_sphere
from dipy.reconst.fwdti import FreeWaterTensorModel

from nipype_adsig.imaging.diffusion.cleaning import Steps
from nipype_adsig.imaging.diffusion.free_water import fit_free_water
from nipype_adsig.imaging.diffusion.gradients import Gradients
from nipype_adsig.imaging.diffusion.shells import WATER_DIFFUSIVITY
from nipype_adsig.imaging.diffusion.tensor import prepare_series
from nipype_adsig.imaging.diffusion.tensor_fit import fit_voxels
from nipype_adsig.imaging.grids import Grid, values
from nipype_adsig.imaging.images import save_image

PLANTED, SNR, VOXELS = 0.2, 30, 1500
# The number of volumes at each b. The first is ADNI-3's.
PROTOCOLS = ({0: 13, 500: 6, 1000: 48, 2000: 60}, {0: 4, 500: 30, 1500: 30}, {0: 2, 1000: 20, 2500: 20})

rng = np.random.default_rng(0)
scan = prepare_series([diffusion_files(DATA / "diffusion/sub-tractor/dwi/sub-tractor_dwi.nii.gz")], Steps())
real = fit_voxels(values(scan.series)[scan.mask], scan.gradients, "WLS")
chosen = rng.choice(np.flatnonzero((real.md > 0.5e-3) & (real.md < 1.1e-3)), VOXELS, replace=False)


def judge(title, found):
    md_error = found.mdt.mean() / real.md[chosen].mean() - 1
    print(title)
    verdict(f"  free water {found.fw.mean():.3f}, within 0.05 of {PLANTED}", abs(found.fw.mean() - PLANTED) < 0.05)
    verdict(f"  tissue MD off by {md_error:+.1%}, within 8%", abs(md_error) < 0.08)


for protocol in PROTOCOLS:
    bvals = np.repeat(list(protocol), list(protocol.values())).astype(float)
    bvecs = np.vstack([fibonacci_sphere(count + 4, hemisphere=True)[:count] for count in protocol.values()])
    bvecs[bvals == 0] = 0
    tissue = np.exp(-bvals * np.einsum("gi,vij,gj->vg", bvecs, real.quadratic_form[chosen], bvecs))
    clean = (1 - PLANTED) * tissue + PLANTED * np.exp(-bvals * WATER_DIFFUSIVITY)
    signal = np.hypot(clean + rng.normal(0, 1 / SNR, clean.shape), rng.normal(0, 1 / SNR, clean.shape))
    ours, seconds = timed(fit_free_water, signal, Gradients(bvals, bvecs))
    theirs, their_seconds = timed(FreeWaterTensorModel(gradient_table(bvals, bvecs=bvecs)).fit, signal)
    judge(protocol, ours)
    fw, md, fa = np.percentile(np.abs([ours.fw - theirs.f, ours.mdt / theirs.md - 1, ours.fat - theirs.fa]), 95, axis=1)
    agreement = f"{fw:.4f} in FW, {md:.2%} in MDt and {fa:.4f} in FAt"
    verdict(f"  95% of voxels agree with DIPY within {agreement}", max(fw, md, fa) < 0.01)
    verdict(f"  {their_seconds / seconds:.0f} times as fast as DIPY >= 5", their_seconds >= 5 * seconds)

# The same in a whole scan, which goes through the default cleaning first. The head is still.
bvals = np.repeat([0.0, 1000, 2000], [2, 15, 15])
bvecs = np.vstack([np.zeros((2, 3)), fibonacci_sphere(34, hemisphere=True)[np.r_[0:30:2, 1:30:2]]])
tissue = np.exp(-bvals * np.einsum("gi,vij,gj->vg", bvecs, real.quadratic_form, bvecs))
b0 = values(scan.series)[..., scan.gradients.bvals.argmin()]
clean = b0[..., None] * np.exp(-bvals * WATER_DIFFUSIVITY)
clean[scan.mask] = (1 - PLANTED) * b0[scan.mask, None] * tissue + PLANTED * clean[scan.mask]
noise = rng.normal(0, np.median(b0[scan.mask]) / SNR, (2, *clean.shape))
with TemporaryDirectory() as folder:
    image = Grid.of(scan.series).image(np.hypot(clean + noise[0], noise[1]).astype(np.float32))
    file = save_image(image, Path(folder, "dwi.nii.gz"))
    np.savetxt(Path(folder, "dwi.bval"), [bvals])
    # FSL's first axis runs to the left.
    np.savetxt(Path(folder, "dwi.bvec"), (bvecs * [-1, 1, 1]).T)
    planted = prepare_series([diffusion_files(Path(file))], Steps())
judge("a whole scan, cleaned", fit_free_water(values(planted.series)[scan.mask][chosen], planted.gradients))
finish()

"""Our radiomics features against MIRP's, an IBSI-compliant implementation: pet_radiomics.py PEER_PYTHON.

PEER_PYTHON is the interpreter of another environment, which has ``mirp``. Both get the same quantised regions.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

STRETCH = {
    "small_emphasis": "s{}e", "large_emphasis": "l{}e", "low_grey_emphasis": "lg{}e", "high_grey_emphasis": "hg{}e",
    "small_low_grey_emphasis": "s{}lge", "small_high_grey_emphasis": "s{}hge", "large_low_grey_emphasis": "l{}lge",
    "large_high_grey_emphasis": "l{}hge", "grey_non_uniformity_normalised": "glnu_norm", "percentage": "{}_perc",
    "grey_variance": "gl_var",
}  # fmt: skip
# Our name -> the start of MIRP's.
NAMES = {
    "intensity_mean": "stat_mean", "intensity_variance": "stat_var", "intensity_skewness": "stat_skew",
    "intensity_kurtosis": "stat_kurt", "intensity_percentile_10": "stat_p10", "intensity_median": "stat_median",
    "intensity_percentile_90": "stat_p90", "glcm_angular_second_moment": "cm_energy", "glcm_contrast": "cm_contrast",
    "glcm_joint_entropy": "cm_joint_entr", "glcm_inverse_difference": "cm_inv_diff_d1", "glcm_correlation": "cm_corr",
    "glcm_sum_average": "cm_sum_avg", "glcm_joint_variance": "cm_joint_var", "glcm_dissimilarity": "cm_dissimilarity",
    "glcm_autocorrelation": "cm_auto_corr",
    **{f"glrlm_{ours}": "rlm_" + theirs.format("r") for ours, theirs in STRETCH.items()},
    "glrlm_size_non_uniformity_normalised": "rlm_rlnu_norm", "glrlm_size_variance": "rlm_rl_var",
    **{f"glszm_{ours}": "szm_" + theirs.format("z") for ours, theirs in STRETCH.items()},
    "glszm_size_non_uniformity_normalised": "szm_zsnu_norm", "glszm_size_variance": "szm_zs_var",
    **{f"ngtdm_{name}": f"ngt_{name}" for name in ("coarseness", "contrast", "busyness", "complexity", "strength")},
}  # fmt: skip


def peer(file: str) -> None:
    from mirp import extract_features

    start, rows = time.process_time(), []
    for levels in np.load(file).values():
        (table,) = extract_features(
            image=levels.astype(float),
            mask=levels > 0,
            base_feature_families=["statistics", "glcm", "glrlm", "glszm", "ngtdm"],
            base_discretisation_method="none",
            glcm_spatial_method="3d_volume_merge",
            glrlm_spatial_method="3d_volume_merge",
            export_features=True,
            write_features=False,
        )
        rows.append({ours: float(table.filter(regex=f"^{theirs}").iloc[0, 0]) for ours, theirs in NAMES.items()})
    Path(file).with_suffix(".json").write_text(json.dumps([rows, time.process_time() - start]))


def main(python: str) -> None:
    from scipy import ndimage

    from nipype_adsig.core.regions import PAPER_REGIONS
    from nipype_adsig.descriptors.radiomics import first_order, lloyd_max
    from nipype_adsig.descriptors.radiomics_texture import texture_features
    from nipype_adsig.imaging.grids import resample
    from nipype_adsig.imaging.images import load_image
    from nipype_adsig.imaging.pet.regions import STANDARD_GRID, region_mask

    pet = resample(
        load_image(Path(os.environ["ADSIG_TEST_DATA"], "pet-averages/amyloid_positive.nii.gz")), STANDARD_GRID
    )
    regions = []
    for labels in PAPER_REGIONS.values():
        mask, levels = region_mask(labels), np.zeros(pet.shape, np.int16)
        levels[mask] = lloyd_max(pet[mask].astype(float), 32)
        regions.append(levels[ndimage.find_objects(mask.astype(int))[0]])
    start = time.process_time()
    ours = [first_order(levels[levels > 0].astype(float)) | texture_features(levels) for levels in regions]
    seconds = time.process_time() - start
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "regions.npz"), *regions)
        subprocess.run([python, __file__, "--peer", Path(folder, "regions.npz")], check=True, capture_output=True)
        theirs, peer_seconds = json.loads(Path(folder, "regions.json").read_text())
    gaps = {name: max(abs(a[name] / b[name] - 1) for a, b in zip(ours, theirs, strict=True)) for name in ours[0]}
    for name in sorted(gaps, key=gaps.__getitem__)[-5:]:
        print(f"{name}: largest relative difference {gaps[name]:.1e}")
    print(f"{len(gaps)} features of {len(regions)} regions; MIRP takes {peer_seconds / seconds:.0f} times as long")


if __name__ == "__main__":
    (peer if sys.argv[1] == "--peer" else main)(sys.argv[-1])

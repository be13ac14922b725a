"""CPU time of pyramid 3D-HOG on a hippocampus-sized box, against a loop over voxels for its top level.

Run as ``python benchmarks/hog_speed.py``.
"""

import tempfile
import time
import timeit
from pathlib import Path

import nibabel as nib
import numpy as np
from threadpoolctl import threadpool_limits

from nipype_adsig.descriptors.hog import BINS, bin_directions, pyramid_hog, region_pyramids
from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.imaging.templates import load_atlas, load_template, template_file


def looped_hog(volume: np.ndarray) -> np.ndarray:
    """The pyramid's top level alone."""
    directions, histogram = bin_directions(), np.zeros(BINS)
    neighbour = np.sort(directions @ directions[0])[-2]
    for gradient in np.stack(np.gradient(volume), axis=-1).reshape(-1, 3):
        if length := np.linalg.norm(gradient):
            votes = np.maximum(directions @ gradient / length - neighbour, 0)
            histogram += length * votes / votes.sum()
    return histogram / volume.size


def seconds(function, repeat: int = 7) -> float:
    return float(np.median(timeit.repeat(function, timer=time.process_time, number=1, repeat=repeat)))


def main() -> None:
    template = load_template()
    volume = np.asarray(template.dataobj)[100:132, 80:128, 40:84] / 8000
    np.testing.assert_allclose(pyramid_hog(volume)[0], looped_hog(volume), atol=1e-6)
    vectorised, looped = seconds(lambda: pyramid_hog(volume)), seconds(lambda: looped_hog(volume), repeat=1)
    print(f"pyramid of a {volume.shape} box: {vectorised:.3f} s, {looped / vectorised:.0f} times as fast as a loop")
    labels = sum(label * (np.asarray(image.dataobj) > 0.5) for label, image in load_atlas().items())
    with tempfile.TemporaryDirectory() as folder:
        nib.save(nib.Nifti1Image(labels.astype(np.int16), template.affine), regions := Path(folder, "regions.nii"))
        scan = ScanImages({"T1w": str(template_file())}, str(regions))
        both = seconds(lambda: region_pyramids(scan, "T1w"))
    print(f"from a loaded 1 mm whole brain, with finding and resampling the box: {both / 2:.3f} s a hippocampus")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

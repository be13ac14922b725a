"""A person's own label image that lacks one of the study's regions."""

import nibabel as nib
import numpy as np
import pytest

from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.study.features import write_features


@pytest.mark.parametrize(
    ("labels", "lacking"), [([17, 53], "left or right amygdala"), ([17, 53, 18], "right amygdala")]
)
def test_the_scan_is_excluded_by_the_regions_name_before_any_method_runs(tmp_path, labels, lacking):
    file = str(tmp_path / "labels.nii")
    nib.save(nib.Nifti1Image(np.resize(np.int16(labels), (4, 4, 4)), np.eye(4)), file)
    images = ScanImages({"T1w": file}, file, ["hippocampus", "amygdala"], "affine.txt")
    with pytest.raises(UnusableScanError, match=f"the label image has no {lacking}"):
        write_features(tmp_path / "features.npz", images, method=None, experiment=None)

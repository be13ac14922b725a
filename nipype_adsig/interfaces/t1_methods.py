"""Interfaces for the T1 methods' descriptors of images that a lab already has."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, traits

from nipype_adsig.interfaces.base import InputSpec, Interface
from nipype_adsig.interfaces.features import FeaturesOutputSpec


class PyramidHOGInputSpec(InputSpec):
    in_file = File(exists=True, mandatory=True, desc="a 3D image, cropped to what should be described")
    levels = traits.List(
        traits.Range(low=1, high=8), [1, 2, 4], minlen=1, usedefault=True, desc="cells along each axis, at each level"
    )


class PyramidHOG(Interface):
    """Pyramid 3D HOG of a whole image: under ``features``, 20 bins a cell, in the image's units per mm.

    Cells and bins follow the voxel axes, turned to RAS. For a scan's regions, use ExtractFeatures with ``sphog``.

    Examples
    --------
    >>> from nipype import Node, Workflow
    >>> from nipype_adsig.interfaces.anat import PreprocessT1w
    >>> first, second = Node(PreprocessT1w(), "t1w"), Node(PyramidHOG(), "hog")
    >>> Workflow("lab").connect([(first, second, [("t1w_file", "in_file")])])
    """

    input_spec = PyramidHOGInputSpec
    output_spec = FeaturesOutputSpec

    def _compute(self, folder: Path) -> dict[str, Any]:
        import numpy as np
        from nibabel.affines import voxel_sizes

        from nipype_adsig.descriptors.hog import pyramid_hog
        from nipype_adsig.imaging.grids import to_ras, values
        from nipype_adsig.imaging.images import load_image

        image = to_ras(load_image(self.inputs.in_file))
        file = folder / "hog.npz"
        np.savez(file, features=pyramid_hog(values(image), voxel_sizes(image.affine), self.inputs.levels).ravel())
        return {"features_file": str(file)}

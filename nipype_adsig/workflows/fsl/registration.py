"""From a staged scan to the atlas on its temporal lobes, by FLIRT, FNIRT, InvWarp and ApplyWarp."""

from nipype.interfaces import fsl
from nipype.interfaces.utility import IdentityInterface
from nipype.pipeline.engine import Node, Workflow

from nipype_adsig.interfaces.fsl_support.registration import CropTemporalLobes
from nipype_adsig.workflows.dwi import T1W_FIELDS
from nipype_adsig.workflows.fsl.installation import quietly

STAGED_FIELDS = ["anatomy_file", "template_file", "start_file"]
WARPED_FIELDS = ["atlas_file", "affine_file", "reference"]
# Three levels on the 2 mm box. Zeros are CSF or air, not missing data, so only the explicit masks count.
FNIRT_SETTINGS = {
    "subsampling_scheme": [2, 1, 1],
    "max_nonlin_iter": [5, 5, 5],
    "in_fwhm": [6, 3, 0],
    "ref_fwhm": [5, 2, 0],
    "regularization_lambda": [100, 40, 15],
    "warp_resolution": (8, 8, 8),
    "intensity_mapping_model": "global_non_linear",
    "intensity_mapping_order": 3,
    "apply_intensity_mapping": [1, 1, 1],
    "apply_refmask": [1, 1, 1],
    "apply_inmask": [1, 1, 1],
    "skip_implicit_ref_masking": True,
    "skip_implicit_in_masking": True,
}


@quietly
def init_registration_wf(name: str = "registration_wf") -> Workflow:
    """Fit the atlas to one scan's medial temporal lobes.

    Inputs
    ------
    anatomy_file, template_file, start_file
        From ``StageT1w`` or ``StageMaps``.
    brain_file
        The staged image without the skull.
    t1w_file, t1w_mask_file, t1w_regions_file, t1w_affine_file
        Optional: the person's preprocessed T1, to take the place of template and atlas in FNIRT.

    Outputs
    -------
    atlas_file
        The regions' probabilities, deformed to the scan, in template space.
    affine_file
        4 x 4 text matrix from there to the scan's RAS mm.
    reference
        ``template`` or ``own T1w``.
    """
    inputnode = Node(IdentityInterface([*STAGED_FIELDS, "brain_file", *T1W_FIELDS]), name="inputnode")
    flirt = Node(fsl.FLIRT(dof=12, no_search=True, output_type="NIFTI_GZ"), name="flirt")
    crop = Node(CropTemporalLobes(), name="crop", mem_gb=1)
    fnirt = Node(fsl.FNIRT(fieldcoeff_file=True, output_type="NIFTI_GZ", **FNIRT_SETTINGS), name="fnirt")
    invert = Node(fsl.InvWarp(output_type="NIFTI_GZ"), name="invert")
    carry = Node(fsl.ApplyWarp(interp="trilinear", relwarp=True, output_type="NIFTI_GZ"), name="carry")
    outputnode = Node(IdentityInterface(WARPED_FIELDS), name="outputnode")

    workflow = Workflow(name)
    workflow.connect([
        (inputnode, flirt, [("brain_file", "in_file"), ("template_file", "reference"),
                            ("start_file", "in_matrix_file")]),
        (inputnode, crop, [(field, field) for field in ["anatomy_file", "start_file", *T1W_FIELDS]]),
        (flirt, crop, [("out_matrix_file", "matrix_file")]),
        (crop, fnirt, [("scan_file", "in_file"), ("scan_mask_file", "inmask_file"),
                       ("reference_file", "ref_file"), ("reference_mask_file", "refmask_file")]),
        (crop, invert, [("scan_file", "reference")]),
        (fnirt, invert, [("fieldcoeff_file", "warp")]),
        (crop, carry, [("atlas_file", "in_file"), ("atlas_file", "ref_file")]),
        (invert, carry, [("inverse_warp", "field_file")]),
        (carry, outputnode, [("out_file", "atlas_file")]),
        (crop, outputnode, [("affine_file", "affine_file"), ("reference", "reference")]),
    ])  # fmt: skip
    return workflow

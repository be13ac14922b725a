"""The quality gate's limits on a T1-weighted image."""

from nipype_adsig.core.protocol import THICK_MM
from nipype_adsig.core.regions import LEFT, RIGHT
from nipype_adsig.imaging.gate import Limit

STRONG_BIAS = {"residual_bias": 1.6, "side_bias": 1.1}
MOST_CLIPPED = 0.05

_NOT_T1W = "the contrast is not T1-weighted: "
_HEAD_SIZE = "unlikely head size ({:.0f} mL): check the voxel sizes"

OUTLINES = (
    Limit(
        "outline_quality",
        "below",
        "the segmenter is unsure of a hippocampus (predicted quality {:.2f})",
        flag=0.7,
        exclude=0.6,
    ),
    *(
        Limit(f"amygdala_{side}_quality", "below", f"the segmenter is unsure of the {side} amygdala", flag=0.6)
        for side in (LEFT, RIGHT)
    ),
    # Real scans measured 0.8 or more. A mass as bright as grey matter is outlined with confidence, but on one side.
    Limit("symmetry", "below", "one hippocampus has only {:.0%} of the other's volume: check the outlines", flag=0.75),
)
# Shares of white matter's brightness. T1 weighting means that both tissues are darker than it.
CONTRAST = (
    Limit(
        "csf_white_ratio",
        "above",
        _NOT_T1W + "CSF is brighter than white matter, as in a T2-weighted scan",
        exclude=1.15,
    ),
    Limit(
        "grey_white_ratio",
        "above",
        _NOT_T1W + "grey matter is no darker than white, as in FLAIR or proton density",
        exclude=0.95,
    ),
)
# These mean nothing in another contrast.
IMAGE = (
    Limit("ghosting", "above", "motion: ghosts around the head", flag=0.035),
    Limit("ripple", "above", "motion: ripples and blur in the brain", flag=0.44),
    Limit("clipped", "above", "intensities are clipped in {:.0%} of white matter", flag=MOST_CLIPPED),
    Limit("snr", "below", "heavy noise", flag=8.0),
    Limit("cnr", "below", "heavy noise", flag=2.0),
    Limit("grey_white_ratio", "above", "weak contrast between grey and white matter", flag=0.9),
    Limit("residual_bias", "above", "a strong bias field remains", flag=STRONG_BIAS["residual_bias"], topic="bias"),
    Limit("side_bias", "above", "a strong bias field remains", flag=STRONG_BIAS["side_bias"], topic="bias"),
    # A coil of many elements makes the rim 2.4 times as bright as the centre, but favours no side.
    Limit("raw_bias", "above", "a strong bias field was removed", flag=3.0, topic="bias"),
    Limit("raw_side_bias", "above", "a strong bias field was removed", flag=1.15, topic="bias"),
    # Real heads measured 1,170 to 1,950 mL; a small one in voxels that are a fifth too large, 2,150.
    Limit("head_by_brain_ml", "below", _HEAD_SIZE, flag=950),
    Limit("head_by_brain_ml", "above", _HEAD_SIZE, flag=2100),
    Limit("shape_oddness", "above", "unlikely head shape: check the voxel sizes", flag=3.0),
)
VOXELS = (Limit("thickness_mm", "above", "thick slices ({:.1f} mm): volumes are unreliable", flag=THICK_MM),)

"""The quality gate's limits on where regions lie, which several modalities share."""

from nipype_adsig.imaging.gate import FINAL, Limit

LEAST_BRAIN_FIT = 0.35
# Each axis of the head as a share of the template's.
LEAST_SCALE = 0.6
MOST_SCALE = 1.3
# Between what right segmentations measure and what those 8 mm off do (benchmarks/preprocessing/given_labels.py).
MOST_SHIFT_MM = 4.5

_SCALE = "the brain was matched at {least_scale:.2f} to {most_scale:.2f} times the template's size"
_VOLUME = "the {side} hippocampus has {:.0%} of the expected volume"
_OFFSET = "{side} hippocampus lies {:.0f} mm from where the anatomy puts it"

BRAIN = (
    Limit("brain_fit", "below", "no brain was found (fit to the template {:.2f})", exclude=LEAST_BRAIN_FIT, gate=FINAL),
)
POSE = (
    Limit("coverage", "below", "the field of view holds only {:.0%} of a hippocampus", exclude=0.9, kind="coverage"),
    Limit("least_scale", "below", _SCALE, exclude=LEAST_SCALE),
    Limit("most_scale", "above", _SCALE, exclude=MOST_SCALE),
)
EACH_HIPPOCAMPUS = (
    # Where a lobe is resected, the segmenter can outline fluid with confidence. The limits below would not name that.
    Limit(
        "outline_brightness",
        "below",
        "the outline of a hippocampus holds mostly fluid (it has {:.0%} of the amygdala's brightness)",
        flag=0.7,
        exclude=0.55,
    ),
    # As a share of the atlas's at this head size. Severe atrophy leaves about 0.4.
    Limit("volume_share", "below", _VOLUME, exclude=0.2),
    Limit("volume_share", "above", _VOLUME, exclude=1.8),
    # Right placements measured 0.53 or more, even with added atrophy, and wrong ones 0.39 or less.
    Limit("fit", "below", "the {side} temporal lobe fits the template poorly ({:.2f})", exclude=0.42),
    Limit("offset_mm", "above", f"the {_OFFSET}", exclude=8.0),
)
BOTH_HIPPOCAMPI = (Limit("symmetry", "below", "one hippocampus has only {:.0%} of the other's volume", exclude=0.35),)
# No limit is on how small a further region is, so atrophy cannot fail it.
EACH_FURTHER_REGION = (
    # An affine matrix puts a tenth of a cortical region outside a stripped brain.
    Limit("roi_coverage", "below", "the scan holds only {:.0%} of the {region}", exclude=0.8, kind="coverage"),
    # Real scans measured 0.72 or more, a badly atrophied one included, and noise in place of a region 0.41.
    Limit("roi_fit", "below", "the scan fits the template poorly around the {region} ({:.2f})", exclude=0.5),
)
GIVEN_LABELS = (
    Limit(
        "label_shift_mm",
        "above",
        f"the given {_OFFSET}, so the segmentation is of another scan or in another space",
        exclude=MOST_SHIFT_MM,
    ),
)
SHARED_LABELS = (
    Limit(
        "coverage",
        "below",
        "the image has values in {:.0%} of the --roi-image regions; is it in their space?",
        exclude=0.8,
        kind="coverage",
    ),
    Limit("fit", "below", "the regions hold no anatomy (neighbours correlate by {:.2f})", exclude=0.2),
)

"""What the network sees and what it outlines. Training shares these, so a change here needs new weights."""

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from nipype_adsig.core.regions import FREESURFER, LEFT, RIGHT
from nipype_adsig.imaging.grids import Grid

# In the order of the network's outputs, which begin with the background.
OUTLINED = FREESURFER.only(["hippocampus", "amygdala", "entorhinal", "parahippocampal", "temporal-horn"])
SHAPE = (48, 80, 48)
CENTRE = np.array([23.5, -18.5, -16.0])
# The second axis runs forward along the hippocampus, which saves a sixth of an upright box's voxels.
PITCH_DEGREES = -40.0
# The network knows the right side only, and sees the left in a mirror.
MIRRORS = {LEFT: np.diag([-1.0, 1, 1, 1]), RIGHT: np.eye(4)}
# In the network's input white matter is near 1, and grey matter about this much darker.
CONTRAST = 0.4
DARKEST, BRIGHTEST = -0.3, 2.0
# What the network takes to lie beyond the box.
MID_GREY = 0.7


def side_box(side: str) -> Grid:
    """One medial temporal lobe in the template's space, in voxels of 1 mm."""
    turn = Rotation.from_euler("x", PITCH_DEGREES, degrees=True).as_matrix()
    corner = CENTRE - turn @ (np.array(SHAPE) - 1) / 2
    return Grid(SHAPE, MIRRORS[side] @ from_matvec(turn, corner))


def grey_and_white(box: np.ndarray) -> tuple[float, float]:
    """About the intensities of grey and white matter, from the part of a box that is all inside the skull."""
    brain = box[18::2, 12:60:2, 18::2]
    seen = brain[brain > 0]
    if not seen.size:
        return 0.0, 1.0
    grey, white = np.percentile(seen, [25, 75]).tolist()
    return min(grey, 0.95 * white), white


def normalise(box: np.ndarray, levels: tuple[float, float] | None = None) -> np.ndarray:
    """The network's input. Scanners' contrast differs threefold, so it is evened out; air and fat are clipped."""
    grey, white = levels or grey_and_white(box)
    return np.clip(1 + (box - white) * (CONTRAST / (white - grey)), DARKEST, BRIGHTEST)

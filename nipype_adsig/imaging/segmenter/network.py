"""Running the shipped network, with OpenCV."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from nipype_adsig.imaging.segmenter.box import MID_GREY, normalise

if TYPE_CHECKING:
    import cv2

# With new weights, raise SEGMENTER_VERSION in core/recipe.py.
WEIGHTS = Path(__file__).with_name("weights.onnx")


@cache
def _load(weights: Path) -> "cv2.dnn.Net":
    import cv2

    # From bytes, since OpenCV cannot open every path that Python can.
    network = cv2.dnn.readNetFromONNX(np.fromfile(weights, np.uint8))
    if cv2.getVersionMajor() == 4:
        # It fuses a sum into a 3D convolution, and then cannot run that.
        network.enableFusion(False)
    return network


def in_blocks(box: np.ndarray) -> np.ndarray:
    """The box with a rim, on a grid of half its size with a channel for each corner: OpenCV is quickest on that."""
    padded = np.pad(box, 1, constant_values=MID_GREY)
    return np.array([[padded[x::2, y::2, z::2] for x, y, z in np.ndindex(2, 2, 2)]], np.float32)


def predict(box: np.ndarray, weights: Path = WEIGHTS) -> np.ndarray:
    """The probability of each outlined region at each voxel of a box, with the regions on the first axis."""
    network = _load(weights)
    network.setInput(in_blocks(normalise(box)))
    logits = network.forward()
    corners = softmax(logits.reshape(-1, 2, 2, 2, *logits.shape[2:]), axis=0)[1:]
    probabilities = np.empty((len(corners), *box.shape), np.float32)
    for x, y, z in np.ndindex(2, 2, 2):
        probabilities[:, x::2, y::2, z::2] = corners[:, x, y, z]
    return probabilities

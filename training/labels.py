"""One set of classes from two protocols: Neuromorphometrics' tracings, and label maps in FreeSurfer's numbers.

The network learns the tracers' protocol. Where a label map cannot say what a tracer would have drawn, its voxel
gets a label that allows several classes.
"""

import numpy as np
import torch
from scipy import ndimage

from nipype_adsig.core.regions import LEFT, RIGHT
from nipype_adsig.imaging.grids import within

BACKGROUND, HIPPOCAMPUS, AMYGDALA, ENTORHINAL, PARAHIPPOCAMPAL, HORN = CLASSES = range(6)
GREY = CLASSES[HIPPOCAMPUS:HORN]
ANY_FLUID, ANY_CORTEX, CORTEX_OR_AMYGDALA, ANY_GREY = range(6, 10)
_CHOICES = [
    *([each] for each in CLASSES),
    [BACKGROUND, HORN],
    [BACKGROUND, ENTORHINAL, PARAHIPPOCAMPAL],
    [BACKGROUND, ENTORHINAL, PARAHIPPOCAMPAL, AMYGDALA],
    [BACKGROUND, ENTORHINAL, PARAHIPPOCAMPAL, AMYGDALA, HIPPOCAMPUS],
]
# A row for each label, and a column for each class.
ALLOWED = np.array([np.isin(CLASSES, choice) for choice in _CHOICES])

TRACED_NUMBERS = {LEFT: (48, 32, 117, 171, 50), RIGHT: (47, 31, 116, 170, 49)}
FIRST_TRACED_CORTEX = 100
MAP_NUMBERS = {LEFT: (17, 18, 3, 5, 4), RIGHT: (53, 54, 42, 44, 43)}


def may_be_grey(labels: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(ALLOWED[:, GREY].any(axis=1))[labels]


def from_tracing(tracing: np.ndarray, side: str) -> np.ndarray:
    labels = np.zeros(tracing.shape, np.uint8)
    for label, number in enumerate(TRACED_NUMBERS[side], 1):
        labels[tracing == number] = label
    return labels


def from_label_map(numbers: np.ndarray, side: str, cortex_shares: np.ndarray) -> np.ndarray:
    """``cortex_shares`` says how often traced cortex at each voxel is entorhinal, and how often parahippocampal.

    An image drawn from a map shows the map's own borders with fluid and white matter, so those hold under any
    protocol. Borders within grey matter do not show, and the maps' amygdala is half as large again as the tracers'.
    """
    hippocampus, amygdala, cortex, horn, ventricle = (numbers == number for number in MAP_NUMBERS[side])
    entorhinal, parahippocampal = cortex_shares
    labels = np.zeros(numbers.shape, np.uint8)
    labels[cortex & (entorhinal + parahippocampal > 0.05)] = ANY_CORTEX
    labels[cortex & (entorhinal > 0.7)] = ENTORHINAL
    labels[cortex & (parahippocampal > 0.7)] = PARAHIPPOCAMPAL
    labels[horn] = HORN
    labels[(horn & within(ventricle, 5)) | (ventricle & within(horn, 5))] = ANY_FLUID
    labels[amygdala] = CORTEX_OR_AMYGDALA
    labels[ndimage.binary_erosion(amygdala | hippocampus | horn, iterations=2) & amygdala] = AMYGDALA
    labels[hippocampus] = HIPPOCAMPUS
    labels[(hippocampus & within(cortex | amygdala, 1)) | (amygdala & within(hippocampus, 1))] = ANY_GREY
    return labels

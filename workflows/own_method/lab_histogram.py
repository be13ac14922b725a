import numpy as np

from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.methods.base import Channel, Method


class Histogram(Method):
    """An intensity histogram around each side's region was classified by logistic regression."""

    name = "histogram"
    paper_maps = ("T1w",)
    default_classifier = "logistic"

    bins: int = 12  # A setting: [histogram] in a study file.

    def extract(self, scan: ScanImages, channel: Channel) -> dict[str, np.ndarray]:
        """Sees one scan and no label. Scaling and the classifier are fitted inside each fold for us."""
        sides = []
        for labels in scan.sides().values():
            values = scan.windowed(channel[0], scan.box(labels, margin_mm=3))
            sides.append(np.histogram(values, self.bins, (0, 1))[0] / values.size)
        return {"features": np.concatenate(sides)}

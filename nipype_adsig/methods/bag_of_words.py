"""Bags of SIFT or SURF words on the region's slices."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from sklearn.base import BaseEstimator

from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.descriptors.slices import describe_region
from nipype_adsig.learning.encoders import Channels
from nipype_adsig.learning.vocabulary import BagOfWords
from nipype_adsig.methods.base import Channel, Exhibit, Experiment, Method, Training, by_scan
from nipype_adsig.settings import Settings

_FUSION_WORDS = {
    "feature": "For feature fusion, the maps of a scan were described at the keypoints of all of them, and the "
    "descriptors were joined end to end before the vocabulary; separate scans joined their histograms.",
    "histogram": "For histogram fusion, each map had its own vocabulary and the histograms were joined.",
    "decision": "Decision fusion was a majority vote of the maps, ties going to the highest mean probability.",
}


class WordsMethod(Method):
    descriptor: ClassVar[str]
    paper_maps: ClassVar = ("FA", "MD", "RD")
    references: ClassVar = {
        "zayed": "Zayed N, Eldeep G, Yassine IA. Classification method based on SURF and SIFT features for Alzheimer "
        "diagnosis using diffusion tensor magnetic resonance imaging. Sci Rep 2025. doi:10.1038/s41598-025-92759-2.",
        "sift": "Lowe DG. Distinctive image features from scale-invariant keypoints. Int J Comput Vis 2004;60:91.",
        "surf": "Bay H, Ess A, Tuytelaars T, Van Gool L. Speeded-up robust features (SURF). "
        "Comput Vis Image Underst 2008;110:346.",
        "words": "Csurka G, et al. Visual categorization with bags of keypoints. "
        "ECCV Workshop on Statistical Learning in Computer Vision 2004.",
    }

    vocabulary_sizes: tuple[Annotated[int, Field(ge=2, le=4000)], ...] = Field((50, 100, 200), min_length=1)
    keep: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field((1.0, 0.5, 0.2), min_length=1)
    margin_mm: float = Field(4.0, ge=0, le=30)

    def extraction_settings(self) -> dict[str, Any]:
        return self.model_dump(exclude={"vocabulary_sizes", "keep"})

    def fused_channels(self, maps: Sequence[str]) -> tuple[Channel, ...]:
        return by_scan(maps)

    def extract(self, scan: ScanImages, channel: Channel) -> dict[str, np.ndarray]:
        return describe_region(scan, channel, self.descriptor, **self.extraction_settings())

    def estimator(self, experiment: Experiment, settings: Settings) -> BaseEstimator:
        vocabularies = [BagOfWords(size, random_state=settings.seed) for size in self.vocabulary_sizes]
        return self.tuned(settings, [Channels(experiment.feature_columns, v) for v in vocabularies], keep=self.keep)

    def describe(self, experiments: Sequence[Experiment], settings: Settings) -> str:
        maps = ", ".join(dict.fromkeys(name for experiment in experiments for name in experiment.maps))
        fusions = [words for way, words in _FUSION_WORDS.items() if any(e.name.endswith(way) for e in experiments)]
        return " ".join([
            f"For {self.name} [@zayed], {self.descriptor.upper()} keypoints [@{self.descriptor}] were found within "
            f"{self.margin_mm:g} mm of the {' and '.join(settings.roi)} on sagittal, coronal and axial slices of "
            f"{maps}. A k-means vocabulary [@words] turned each scan into one histogram, the words with the "
            f"highest Fisher scores were kept, and the classifier was {self.classifier_words(settings)}. The inner "
            f"folds chose the vocabulary size ({', '.join(map(str, self.vocabulary_sizes))}), the share of words "
            f"kept ({', '.join(f'{share:.0%}' for share in self.keep)}) and the classifier's settings.",
            *fusions,
        ])  # fmt: skip

    def explain(self, experiment: Experiment, fitted: Any, training: Training, stem: Path) -> list[Exhibit]:
        from nipype_adsig.report.words import explain_words

        return explain_words(experiment, fitted, training, stem)


class SiftBow(WordsMethod):
    name: ClassVar = "sift-bow"
    descriptor: ClassVar = "sift"

    upright: bool = False


class SurfBow(WordsMethod):
    name: ClassVar = "surf-bow"
    descriptor: ClassVar = "surf"

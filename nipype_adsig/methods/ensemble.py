"""A committee of complementary descriptions of the medial temporal lobes, and of the brain around them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from nipype_adsig.bids.region_names import choose_regions
from nipype_adsig.core.maps import shows_anatomy
from nipype_adsig.core.regions import RegionSet, individual_region, region_words
from nipype_adsig.core.step import Step
from nipype_adsig.descriptors.scan import ScanImages
from nipype_adsig.errors import UnusableScanError
from nipype_adsig.methods.bag_of_words import WordsMethod
from nipype_adsig.methods.base import (
    WEIGHT_PATTERNS,
    Channel,
    Exhibit,
    Experiment,
    Method,
    Training,
    by_scan,
    channel_column,
    target_of,
)
from nipype_adsig.settings import Absolute, Settings

# The descriptors and estimators are loaded on use, since every default study is checked and planned with this class.
if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_MEMBER_WORDS = {
    "regional": "regional volumes and means",
    "gradients": "3D histograms of oriented gradients",
    "tissue": "grey matter and CSF maps",
    "jacobian": "the Jacobian of a local deformable alignment [@greedy]",
    "brain": "a coarse map of grey matter and CSF in the rest of the brain",
    "values": "the maps' smoothed values",
    "words": "bags of SIFT words [@sift]",
}


def member_kinds(channel: Channel, whole_brain: bool = True, aligned: bool = True) -> list[str]:
    """The members that a scan's maps can serve. PET is too smooth for keypoints.

    Scans in a shared space are ``aligned`` to the template only if its labels include the hippocampus or amygdala.
    """
    anatomy = shows_anatomy(channel)
    served = {"tissue": anatomy, "values": "T1w" not in channel, "words": "SUVR" not in channel}
    served |= {"jacobian": anatomy and aligned, "brain": whole_brain and aligned and "T1w" in channel}
    return [kind for kind in _MEMBER_WORDS if served.get(kind, True)]


def _aligned(described: RegionSet) -> bool:
    return not all(region.shared for region in described.values())


def _described(scan: ScanImages, channel: Channel, reference: Path | None) -> dict[str, np.ndarray]:
    from nipype_adsig.descriptors.further import describe_further
    from nipype_adsig.descriptors.morphometry import describe_lobes

    arrays = {}
    if scan.described.medial:
        arrays = describe_lobes(scan, channel, reference)
        # The sides' mean is steadier than either, and a few numbers cannot average their own noise away.
        arrays["regional"] = np.ma.masked_invalid(arrays["regional"]).mean(axis=0).filled(np.nan)
    for key, vector in (describe_further(scan, channel) if scan.described.further else {}).items():
        arrays[key] = np.append(arrays.get(key, np.empty(0, np.float32)), vector)
    return arrays


class Ensemble(Method):
    name: ClassVar = "ensemble"
    paper_maps: ClassVar = ("FA", "MD", "RD")  # One modality, so that by default nobody drops out for lack of another.
    default_classifier: ClassVar = "logistic"
    references: ClassVar = {"sift": WordsMethod.references["sift"]}

    reference: Absolute | None = None
    vocabulary_sizes: tuple[Annotated[int, Field(ge=2, le=4000)], ...] = (100,)
    vocabularies: int = Field(8, ge=1, le=64)
    whole_brain: bool = True

    def prepare(self, settings: Settings) -> None:
        if self.reference:
            from nipype_adsig.descriptors.reference import read_reference

            read_reference(self.reference)

    def extraction_settings(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include={"reference", "whole_brain"})

    def experiments(self, maps: Sequence[str], settings: Settings) -> list[Experiment]:
        """One, on all the maps: fusing them is what the method does."""
        name = f"{self.name}_{'+'.join(maps)}"
        fusion = "feature" if len(maps) > 1 else "none"
        return [Experiment(name=name, method=self.name, channels=by_scan(maps), fusion=fusion)]

    def extract(self, scan: ScanImages, channel: Channel) -> dict[str, np.ndarray]:
        from nipype_adsig.descriptors.brain import describe_brain
        from nipype_adsig.descriptors.keypoints import LENGTHS
        from nipype_adsig.descriptors.slices import describe_region

        arrays = _described(scan, channel, self.reference)
        arrays["features"] = arrays.pop("regional")
        if "brain" in member_kinds(channel, self.whole_brain, _aligned(scan.described)):
            arrays["brain"] = describe_brain(scan)
        if "words" in member_kinds(channel):
            try:
                arrays["words"] = describe_region(scan, channel)["features"]
            except UnusableScanError:  # No keypoint; the other members can still judge this person.
                arrays["words"] = np.empty((0, LENGTHS["sift"] * len(channel)), np.uint8)
        return arrays

    def _kinds(self, channel: Channel, settings: Settings) -> list[str]:
        aligned = True
        if settings.roi_image or any(map(individual_region, settings.roi)):
            aligned = _aligned(choose_regions(settings.roi, roi_image=settings.roi_image).described)
        return member_kinds(channel, self.whole_brain, aligned)

    def estimator(self, experiment: Experiment, settings: Settings) -> "BaseEstimator":
        from nipype_adsig.learning.combining.committee import Committee
        from nipype_adsig.learning.encoders import Channels
        from nipype_adsig.learning.partial import SeenFeatures
        from nipype_adsig.learning.vocabulary import words_encoder

        encoders = {}
        for channel in experiment.channels:
            for kind in self._kinds(channel, settings):
                name = f"{'+'.join(channel)} {kind}"
                columns = [channel_column(channel) if kind == "regional" else channel_column(channel, kind)]
                if kind == "words":
                    for size in self.vocabulary_sizes:
                        encoders[f"{name} ({size})"] = Channels(
                            columns, words_encoder(size, self.vocabularies, settings.seed)
                        )
                else:
                    encoders[name] = Channels(columns, SeenFeatures())
        study = self.tuned(settings, [], **self.fixed_penalty(settings))
        return Committee(encoders, study.classifier, study.grid, study.confounds, study.inner_folds, study.random_state)

    def describe(self, experiments: Sequence[Experiment], settings: Settings) -> str:
        kinds = {kind for e in experiments for channel in e.channels for kind in self._kinds(channel, settings)}
        kinds -= set() if self.vocabulary_sizes else {"words"}
        members = "; ".join(words for kind, words in _MEMBER_WORDS.items() if kind in kinds)
        reference = "a reference image given for the study" if self.reference else "the MNI152 template"
        terms = target_of(settings).terms
        return (
            f"For the ensemble, each scan was aligned to {reference}, and described in and "
            f"around the {region_words(settings.roi)} by: {members}. Each description had its own {terms.estimator} "
            f"({self.classifier_words(settings)}), and their {terms.committee} in the inner folds, were added up."
        )

    def steps(self, experiments: Sequence[Experiment], settings: Settings) -> list[Step]:
        return [*super().steps(experiments, settings), WEIGHT_PATTERNS]

    def explain(self, experiment: Experiment, fitted: Any, training: Training, stem: Path) -> list[Exhibit]:
        from nipype_adsig.methods.explain.weights import explain_lobes  # Only this job needs matplotlib.

        rows = [(name, len(member.mean_), member.inner_auc_) for name, member in fitted.members_.items()]
        rows.append(("all together", sum(row[1] for row in rows), fitted.inner_auc_))
        table = [{"member": name, "features": size, "inner AUC": round(auc, 2)} for name, size, auc in rows]
        caption = (
            "The ensemble's members in the saved model's inner folds. These scores weighted them; do not quote them."
        )
        return [*explain_lobes(experiment, fitted, training, stem), Exhibit(caption=caption, table=table)]

    def explain_outcome(self, experiment: Experiment, fitted: Any, training: Training, stem: Path) -> list[Exhibit]:
        from nipype_adsig.methods.explain.weights import explain_lobes

        rows = [(name, part.feature_count_, part.inner_r2_) for name, part in fitted.parts_.items()]
        rows.append(("all together", sum(row[1] for row in rows), fitted.inner_r2_))
        table = [{"member": name, "features": size, "inner R²": round(r2, 2)} for name, size, r2 in rows if size]
        caption = "The ensemble's members in the saved model's inner folds. These scores tuned them; do not quote them."
        return [*explain_lobes(experiment, fitted, training, stem), Exhibit(caption=caption, table=table)]

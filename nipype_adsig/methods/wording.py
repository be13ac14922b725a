"""The methods paragraph's sentences on what all image methods share."""

from collections.abc import Iterator, Sequence

from nipype_adsig.methods.base import Experiment
from nipype_adsig.settings import Settings


def correction_words(settings: Settings, experiments: Sequence[Experiment]) -> Iterator[str]:
    images = any(experiment.channels for experiment in experiments)
    if settings.covariates:
        yield (
            f"Linear effects of {', '.join(settings.covariates)} were regressed out of the {'image ' * images}features "
            "in each training fold, without diagnoses, and what remained of them within classes was taken out of "
            "the classifier's score."
        )
        if any(experiment.method == "kmeans-cnn" for experiment in experiments):
            yield "In kmeans-cnn, which has no features, the score alone was corrected."
    elif images:
        yield "The images were not corrected for age."
    if any(experiment.image_only for experiment in experiments):
        yield (
            "Each image model was also joined with the clinical model, whose columns were not corrected, by a "
            "weighted sum of their log-odds."
        )

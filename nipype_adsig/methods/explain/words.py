"""What a bag-of-words model looks at: its most telling words as patches, where they fall, and what they see."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage, stats

from nipype_adsig.descriptors.slices import patch_at, patch_mm
from nipype_adsig.learning.selection import fisher_scores
from nipype_adsig.learning.vocabulary import Members
from nipype_adsig.methods.base import Channel, Exhibit, Experiment, Training, channel_column
from nipype_adsig.methods.explain.location import density_map, draw_location, save_map, shared_space
from nipype_adsig.methods.explain.pattern import pattern_map

TELLING_WORDS, SHOWN_WORDS, PATCHES = 12, 6, 4
_TITLE_LETTERS = 10  # As many as fit over a patch.
_CANDIDATES = 3 * TELLING_WORDS
# Shares of the peak density: from the first, keypoints' patches count; from the second, keypoints are outlined.
SOME_KEYPOINTS, MANY_KEYPOINTS = 0.1, 0.3


@dataclass
class _Word:
    """``sign`` is 1 if the word is commoner in the last class than in the first.

    ``usage`` is its feature for each person. The other arrays have a row a keypoint.
    """

    channel: Channel
    number: int
    score: float
    sign: float
    usage: np.ndarray
    rows: np.ndarray
    places: np.ndarray
    distances: np.ndarray


def _telling_words(experiment: Experiment, fitted: Any, training: Training) -> list[_Word]:
    """The best first. Several vocabularies have much the same word, which counts once."""
    X, y = training.X, training.y
    features = fitted.encode(X)
    ends = (y == 0) | (y == y.max())
    scores = fisher_scores(features[ends], y[ends])
    signs = np.sign(features[y == y.max()].mean(axis=0) - features[y == 0].mean(axis=0))
    kept = fitted.selector_.selected_
    words = list[_Word]()
    best = kept[np.argsort(-scores[kept], kind="stable")[:_CANDIDATES]]
    best = best[scores[best] > 0]
    width = features.shape[1] // len(experiment.channels)
    found: dict[int, Sequence[Members]] = {}
    for offset, (channel, bag) in enumerate(zip(experiment.channels, fitted.encoder_.encoders_, strict=True)):
        own = best[best // width == offset]
        by_scan = [bag.members(scan, own % width) for scan in X[channel_column(channel)]]
        found |= dict(zip(own, zip(*by_scan, strict=True), strict=True))
    claimed: dict[Channel, set[tuple[int, int]]] = {channel: set() for channel in experiment.channels}
    for feature in best:
        offset, number = divmod(feature, width)
        channel = experiment.channels[offset]
        members, distances = zip(*found[feature], strict=True)
        keypoints = {(row, member) for row, own in enumerate(members) for member in own.tolist()}
        if len(keypoints - claimed[channel]) <= len(keypoints) / 2:
            continue
        claimed[channel] |= keypoints
        rows = np.repeat(np.arange(len(X)), [len(own) for own in members])
        places = np.vstack(
            [found[own] for found, own in zip(X[channel_column(channel, "places")], members, strict=True)]
        )
        telling = scores[feature], signs[feature], features[:, feature]
        words.append(_Word(channel, number, *telling, rows, places, np.concatenate(distances)))
        if len(words) == TELLING_WORDS:
            break
    return words


def _draw_patches(figure: Any, words: list[_Word], training: Training) -> None:
    axes = figure.subplots(PATCHES, SHOWN_WORDS, squeeze=False, gridspec_kw={"wspace": 0.03, "hspace": 0.03})
    for axis in axes.flat:
        axis.set_axis_off()
    for column, word in zip(axes.T, words, strict=False):
        commoner = training.classes[-1 if word.sign > 0 else 0]
        lines = [f"{word.channel[0]} {word.number}", "more in", commoner]
        fitting = (line if len(line) <= _TITLE_LETTERS else f"{line[: _TITLE_LETTERS - 1]}…" for line in lines)
        column[0].set_title("\n".join(fitting), fontsize=7, parse_math=False)
        for axis, index in zip(column, np.argsort(word.distances), strict=False):
            patch = patch_at(training.images(word.rows[index], word.channel[0]), word.channel[0], word.places[index])
            axis.imshow(patch, cmap="gray")


def _density(words: list[_Word], y: np.ndarray) -> nib.Nifti1Image:
    """The words' density in the class where each is commoner, less that in the other."""
    contrast = (y == y.max()) / (y == y.max()).sum() - (y == 0) / (y == 0).sum()
    weights = np.concatenate([word.score * word.sign * contrast[word.rows] for word in words])
    return density_map(np.vstack([word.places[:, :3] for word in words]), weights)


def _source(words: list[_Word], density: nib.Nifti1Image, training: Training) -> nib.Nifti1Image:
    """A keypoint sits on any landmark within half a patch of what makes its word, so its place alone misleads."""
    reach = np.median(patch_mm(np.vstack([word.places for word in words]))) / 2
    covered = ndimage.distance_transform_edt(np.asarray(density.dataobj) < SOME_KEYPOINTS) <= reach
    score = np.sum([word.score * word.sign * stats.zscore(word.usage) for word in words], axis=0)
    maps = list(dict.fromkeys(name for word in words for name in word.channel))
    return pattern_map(training, maps, score, nib.Nifti1Image(covered.astype(np.uint8), density.affine))


def explain_words(experiment: Experiment, fitted: Any, training: Training, stem: Path) -> list[Exhibit]:
    words = _telling_words(experiment, fitted, training)
    name = experiment.maps[0]
    if not words:
        return []
    figure = Figure(figsize=(11, 3.3))
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[4.6, 6.4])[0]
    left.subplots_adjust(0.01, 0.02, 0.99, 0.84)
    _draw_patches(left, words, training)
    density = _density(words, training.y)
    keypoints = save_map(density, stem, "keypoints", shared_space(training, name))
    outline = np.asarray(density.dataobj) >= MANY_KEYPOINTS
    where = draw_location(right, _source(words, density, training), training, name, stem, "words", outline)
    caption = (
        f"The {min(len(words), SHOWN_WORDS)} words that best tell {training.classes[-1]} from {training.classes[0]}, "
        f"each with its closest patches. Blue lines: where the keypoints of the best {len(words)} fall. "
        f"Heat: the part of their patches that varies with them; {where.caption}"
    )
    return [where.model_copy(update={"caption": caption, "files": where.files | {"keypoints": keypoints}})]

"""Cross-entropy, soft Dice and the error in volume, for labels that may allow several classes."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from training.labels import ALLOWED, CLASSES

# The hippocampus is what most measures rest on.
CLASS_WEIGHTS = (0.0, 0.4, 0.2, 0.15, 0.15, 0.1)
ENTROPY_WEIGHT = 4.0
# Dice alone hardly minds an outline that is a little too large or too small all round.
VOLUME_WEIGHT = 0.6
PAIR_WEIGHT = 0.6
# In voxels: added to a region's size, so that an error in a tiny one does not count as huge.
SIZE_MARGIN = 300


class Fit(NamedTuple):
    """The loss; and for each example and class, the soft Dice and the soft size in voxels."""

    loss: Tensor
    dice: Tensor
    sizes: Tensor


def segmentation_loss(logits: Tensor, labels: Tensor) -> Fit:
    allowed = torch.from_numpy(ALLOWED).to(logits)
    certain = allowed * (allowed.sum(dim=1, keepdim=True) == 1)
    decided = certain + 1 - allowed
    chances = logits.flatten(2).contiguous().softmax(dim=1)
    labels = labels.flatten(1)
    members = torch.zeros(len(labels), len(allowed), labels.shape[1], device=logits.device)
    members.scatter_(1, labels[:, None], 1.0)
    entropy = -(((allowed.T @ members) * chances).sum(dim=1) + 1e-7).log().mean()
    # How much of each class was given to the voxels of each label.
    table = members @ chances.transpose(1, 2)
    overlap = (table * certain).sum(dim=1)
    predicted = (table * decided).sum(dim=1)
    true = members.sum(dim=2) @ certain
    dice = (2 * overlap + 10) / (predicted + true + 10)
    volume = _size_error(predicted, true, tolerance=0.1)
    loss = ENTROPY_WEIGHT * entropy + _weighted(1 - dice + VOLUME_WEIGHT * volume)
    return Fit(loss, dice.detach(), table.sum(dim=1))


def pair_loss(logits: Tensor, labels: Tensor) -> Fit:
    """For examples in pairs of one anatomy: the second must also measure as the first does.

    Errors in the labels cancel in a pair, so this can be stricter than the error in volume.
    """
    fit = segmentation_loss(logits, labels)
    difference = _size_error(fit.sizes[1::2], fit.sizes[::2].detach(), tolerance=0.05)
    return fit._replace(loss=fit.loss + PAIR_WEIGHT * _weighted(difference))


def _size_error(sizes: Tensor, wanted: Tensor, tolerance: float) -> Tensor:
    """Relative errors under ``tolerance`` count by their square."""
    error = (sizes - wanted) / (wanted + SIZE_MARGIN)
    return functional.smooth_l1_loss(error, torch.zeros_like(error), reduction="none", beta=tolerance)


def _weighted(errors: Tensor) -> Tensor:
    return (errors @ errors.new_tensor(CLASS_WEIGHTS).reshape(len(CLASSES))).mean()

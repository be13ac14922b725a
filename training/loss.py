"""Cross-entropy, soft Dice and the error in volume, for labels that may allow several classes."""

import torch
from torch import Tensor
from torch.nn import functional

from training.labels import ALLOWED, CLASSES

# The hippocampus is what most measures rest on.
DICE_WEIGHTS = (0.0, 0.4, 0.2, 0.15, 0.15, 0.1)
ENTROPY_WEIGHT = 4.0
# Dice alone hardly minds an outline that is a little too large or too small all round.
VOLUME_WEIGHT = 0.6


def segmentation_loss(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The loss, and each example's soft Dice for each class."""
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
    relative_error = (predicted - true) / (true + 300)
    volume = functional.smooth_l1_loss(relative_error, torch.zeros_like(true), reduction="none", beta=0.1)
    weights = torch.tensor(DICE_WEIGHTS, device=logits.device).reshape(len(CLASSES))
    return ENTROPY_WEIGHT * entropy + ((1 - dice + VOLUME_WEIGHT * volume) @ weights).mean(), dice.detach()

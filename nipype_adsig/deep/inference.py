"""Passing scans through a network. A scan is uint8, (slices, channels, rows, columns)."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import nn

from nipype_adsig.deep.devices import choose_device, reproducibly
from nipype_adsig.deep.networks import restore_network
from nipype_adsig.deep.recipe import Recipe

_SLICES_AT_ONCE = {"cpu": 16, "cuda": 128}


def as_images(slices: torch.Tensor, size: tuple[int, int]) -> torch.Tensor:
    """From -1 to 1 at ``size``. Slices are enlarged only here, a batch at a time, so that a cohort stays small."""
    images = slices.float() / 127.5 - 1
    if images.shape[2:] != size:
        images = nn.functional.interpolate(images, size, mode="bilinear")
    return images.contiguous(memory_format=torch.channels_last)


def place(layers: nn.Module, device: torch.device) -> nn.Module:
    return layers.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


@torch.no_grad()
def pooled_outputs(
    layers: nn.Module, scans: Sequence[np.ndarray], size: tuple[int, int], device: torch.device
) -> np.ndarray:
    """A row a scan: the mean of its slices' outputs.

    In full precision on any device, so that a model fitted on a GPU can be applied on a CPU.
    """
    layers.eval()
    means = []
    for scan in scans:
        batches = torch.tensor(scan, device=device).split(_SLICES_AT_ONCE[device.type])
        means.append(torch.cat([layers(as_images(batch, size)) for batch in batches]).mean(dim=0))
    return torch.stack(means).cpu().numpy().astype(np.float64)


def apply_network(
    recipe: Recipe, weights: Mapping[str, np.ndarray], classes: int, scans: Sequence[np.ndarray], device: str = "cpu"
) -> np.ndarray:
    """The recipe's ``output`` for each scan, from the weights that ``train_network`` returned."""
    target = choose_device(device)
    with reproducibly(target):
        layers = place(restore_network(recipe, scans[0].shape[1], classes, weights), target)
        return pooled_outputs(layers, scans, recipe.size, target)

"""Features from a pretrained network that is never trained further."""

from functools import lru_cache
from typing import Any

import numpy as np
import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from nipype_adsig.deep.devices import reproducibly
from nipype_adsig.deep.inference import place, pooled_outputs
from nipype_adsig.deep.weights import Weights
from nipype_adsig.errors import InputError
from nipype_adsig.files import read_json

CPU = torch.device("cpu")


class _Frozen(nn.Module):
    """Grey slices from -1 to 1 are shown to the network as the colours that it was trained on."""

    def __init__(self, network: nn.Module, mean: list[float], std: list[float]) -> None:
        super().__init__()
        self.network = network
        self.mean, self.std = (torch.tensor(values).view(1, -1, 1, 1) for values in (mean, std))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(((images + 1) / 2 - self.mean) / self.std)


@lru_cache(maxsize=1)
def frozen_network(weights: Weights, fingerprint: str) -> nn.Module:
    """Kept between the scans of one worker. Weights with another fingerprint are refused."""
    weights.require(fingerprint)
    try:
        config = read_json(weights.config)
        if not timm.is_model(config["architecture"]):  # timm would also take it as a name to download.
            raise ValueError(f"timm has no architecture {config['architecture']!r}")
        with reproducibly(CPU):
            network: Any = timm.create_model(config["architecture"], num_classes=config["num_classes"])
            network.load_state_dict(load_file(weights.tensors))
            network.reset_classifier(0)
            return place(_Frozen(network, config["pretrained_cfg"]["mean"], config["pretrained_cfg"]["std"]), CPU)
    except (KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"{weights.config} and {weights.tensors.name} are not a timm model ({cause})") from error


def frozen_features(weights: Weights, fingerprint: str, slices: np.ndarray, size: int) -> np.ndarray:
    """The last layer's features, averaged over each uint8 slice and then over the slices."""
    network = frozen_network(weights, fingerprint)
    try:
        with reproducibly(CPU):
            return pooled_outputs(network, [slices[:, None]], (size, size), CPU)[0].astype(np.float32)
    except (AssertionError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"[dlr] size: the pretrained network cannot take {size} pixels ({cause})") from error

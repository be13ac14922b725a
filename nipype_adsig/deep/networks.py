"""The architectures, each as a convolutional body and a head that scores the classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from nipype_adsig.deep.recipe import SMALL_VGG, Recipe

_VGG_WIDTHS = (8, 16, 32)


class Network(nn.Module):
    def __init__(self, body: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.body, self.head = body, head

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.head(self.body(images))

    def part(self, output: str) -> nn.Module:
        """The layers that give the class ``scores``, or ``features``: each last filter's mean over the slice."""
        return self if output == "scores" else nn.Sequential(self.body, _MeanOverSlice())


class _MeanOverSlice(nn.Module):
    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return maps.mean(dim=(2, 3))


def _width(layers: nn.Module, channels: int, size: tuple[int, int]) -> int:
    with torch.no_grad():
        return layers.eval()(torch.zeros(1, channels, *size)).numel()


def _small_vgg(channels: int, size: tuple[int, int], classes: int) -> Network:
    body = nn.Sequential()
    for before, after in zip((channels, *_VGG_WIDTHS), _VGG_WIDTHS, strict=False):
        convolution = nn.Conv2d(before, after, 3, padding=1, bias=False)
        # ReLU and a maximum commute, and in this order ReLU has a quarter of the work.
        body.extend([convolution, nn.BatchNorm2d(after), nn.MaxPool2d(2), nn.ReLU(inplace=True)])
    dense = nn.Linear(_width(body, channels, size), 64)
    return Network(body, nn.Sequential(nn.Flatten(), nn.Dropout(0.5), dense, nn.ReLU(), nn.Linear(64, classes)))


def _alexnet_or_zfnet(name: str, channels: int, size: tuple[int, int], classes: int) -> Network:
    """ZF-Net is AlexNet with wider layers, and a finer first filter whose stride moves to the second."""
    from torchvision.models import AlexNet

    with torch.device("meta"):  # Its dense layers are large, and are sized anew below.
        stock = AlexNet(classes)
    layers, dense = stock.features, stock.classifier
    layers[0] = nn.Conv2d(channels, 64, 11, stride=4, padding=2)
    if name == "zfnet":
        layers[0], layers[2] = nn.Conv2d(channels, 96, 7, stride=2, padding=1), nn.MaxPool2d(3, 2, padding=1)
        layers[3], layers[5] = nn.Conv2d(96, 256, 5, stride=2), nn.MaxPool2d(3, 2, padding=1)
        layers[6], layers[8], layers[10] = (nn.Conv2d(*w, 3, padding=1) for w in ((256, 384), (384, 384), (384, 256)))
    device = torch.empty(0).device
    layers.to_empty(device=device)
    for layer in layers:
        if isinstance(layer, nn.Conv2d):
            # Without batch normalisation, torch's default fades the signal and SGD stalls for many epochs.
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.get_parameter("bias"))
    dense[1] = nn.Linear(_width(layers, channels, size), 4096)
    for layer in (dense[4], dense[6]):
        layer.to_empty(device=device).reset_parameters()
    return Network(layers[:-1], nn.Sequential(layers[-1], nn.Flatten(), dense))


def build_network(recipe: Recipe, channels: int, classes: int) -> Network:
    """With random weights, drawn from torch's global generator."""
    if recipe.architecture == SMALL_VGG:
        return _small_vgg(channels, recipe.size, classes)
    if recipe.architecture in ("alexnet", "zfnet"):
        return _alexnet_or_zfnet(recipe.architecture, channels, recipe.size, classes)
    import timm

    # timm would start a ResNet with its blocks shut, seeing one pixel in many; the original starts them open.
    options: dict[str, Any] = {"zero_init_last": False} if recipe.architecture.startswith("resnet") else {}
    body: Any = timm.create_model(recipe.architecture, in_chans=channels, num_classes=0, global_pool="", **options)
    return Network(body, nn.Sequential(_MeanOverSlice(), nn.Linear(body.num_features, classes)))


def restore_network(recipe: Recipe, channels: int, classes: int, weights: Mapping[str, np.ndarray]) -> nn.Module:
    """The part of a network that the recipe's ``output`` needs, with the weights that training gave."""
    with torch.device("meta"):  # No random weights are drawn, only to be replaced.
        layers = build_network(recipe, channels, classes).part(recipe.output)
    layers.load_state_dict({name: torch.tensor(array) for name, array in weights.items()}, assign=True)
    return layers

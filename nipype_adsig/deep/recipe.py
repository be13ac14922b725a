"""What a training is, in plain values."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

from nipype_adsig.errors import InputError

Backbone = Literal["alexnet", "zfnet", "resnet18", "resnet34", "inception_v3"]
BACKBONE_TITLES = {
    "alexnet": "AlexNet",
    "zfnet": "ZF-Net",
    "resnet18": "ResNet18",
    "resnet34": "ResNet34",
    "inception_v3": "InceptionV3",
}
# In pixels; anything smaller is pooled away to nothing.
SMALLEST_SIZE = {"alexnet": 63, "zfnet": 53, "resnet18": 32, "resnet34": 32, "inception_v3": 75}
SMALL_VGG = "small-vgg"


@dataclass(frozen=True)
class Recipe:
    """Slices are resized to ``size`` (rows, columns); ``noise`` is a standard deviation on their -1 to 1 scale.

    ``output`` is what the network is wanted for: the ``features`` of its last convolution, or its class ``scores``.
    """

    architecture: str
    size: tuple[int, int]
    output: Literal["features", "scores"] = "features"
    optimizer: Literal["sgd", "adam"] = "sgd"
    learning_rate: float = 0.01
    momentum: float = 0.0
    batch_size: int = 8
    epochs: int = 100
    patience: int = 10
    noise: float = 0.0
    seed: int = 0


def require_extra(what: str) -> None:
    if not all(map(find_spec, ("torch", "torchvision", "timm"))):
        raise InputError(f"{what} needs the deep extra: pip install 'nipype_adsig[deep]'")

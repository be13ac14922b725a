"""A 3D U-Net that does nearly all of its work at 2 mm and coarser, and only sharpens its answer at 1 mm."""

import torch
from torch import Tensor, nn

from nipype_adsig.imaging.segmenter.box import MID_GREY, SHAPE
from training.labels import CLASSES

WIDTHS = (16, 24, 48, 64)


def _block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv3d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(outputs, momentum=0.02), nn.ReLU(inplace=True))


def _enlarge(inputs: int, outputs: int) -> nn.ConvTranspose3d:
    return nn.ConvTranspose3d(inputs, outputs, 2, 2)


class UNet(nn.Module):
    """From a normalised box to each class's logits. Levels are named by their voxels' size in mm."""

    def __init__(self) -> None:
        super().__init__()
        at_1, at_2, at_4, at_8 = WIDTHS
        self.stem = _block(1, at_2, 4, 2)
        # The box is placed by the template, so where a voxel lies says much about what it is.
        self.position = nn.Parameter(torch.zeros(1, at_4, *(size // 4 for size in SHAPE)))
        self.encode_2 = _block(at_2, at_2)
        self.down_4 = _block(at_2, at_4, stride=2)
        self.encode_4 = _block(at_4, at_4)
        self.encode_8 = nn.Sequential(_block(at_4, at_8, stride=2), _block(at_8, at_8), _enlarge(at_8, at_4))
        self.decode_4 = nn.Sequential(_block(at_4, at_4), _enlarge(at_4, at_2))
        self.decode_2 = nn.Sequential(_block(at_2, at_2), _enlarge(at_2, at_1))
        self.encode_1 = nn.Conv3d(1, at_1, 3, padding=1)
        self.classify = nn.Conv3d(at_1, len(CLASSES), 1)
        # Nearly all voxels are background, which would otherwise take hundreds of steps to learn.
        self.classify.bias = nn.Parameter(torch.tensor([0.0] + [-4.5] * (len(CLASSES) - 1)))

    def forward(self, box: Tensor) -> Tensor:
        centred = 3 * (box - MID_GREY)
        at_2 = self.stem(centred)
        at_2 = at_2 + self.encode_2(at_2)
        at_4 = self.encode_4(self.down_4(at_2) + self.position)
        at_2 = at_2 + self.decode_4(at_4 + self.encode_8(at_4))
        return self.classify(torch.relu(self.decode_2(at_2) + self.encode_1(centred)))

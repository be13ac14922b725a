"""Writing a trained network as the ONNX file that the package ships."""

import copy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nipype_adsig.imaging.segmenter.box import SHAPE
from nipype_adsig.imaging.segmenter.network import in_blocks
from training.network import UNet


def _convolution(weight: Tensor, bias: Tensor | None) -> nn.Conv3d:
    convolution = nn.Conv3d(weight.shape[1], len(weight), weight.shape[2], bias=bias is not None)
    convolution.weight.data = weight.contiguous()
    convolution.bias = None if bias is None else nn.Parameter(bias)
    return convolution


def _to_corners(transposed: nn.ConvTranspose3d) -> nn.Conv3d:
    """A transposed convolution that doubles each side, with a channel for each of a voxel's eight corners."""
    assert transposed.bias is not None
    return _convolution(transposed.weight.flatten(1).T[..., None, None, None], transposed.bias.repeat_interleave(8))


def _on_blocks(weight: Tensor, bias: Tensor | None) -> nn.Conv3d:
    """A convolution of one channel, 4 wide with a stride of 2, as one of the blocks of that image."""
    blocks = weight.reshape(-1, 2, 2, 2, 2, 2, 2).permute(0, 2, 4, 6, 1, 3, 5)
    return _convolution(blocks.reshape(-1, 8, 2, 2, 2), bias)


class _Interleave(nn.Module):
    """From a channel for each corner to a grid of half the voxel size."""

    def __init__(self, voxel_mm: int) -> None:
        super().__init__()
        self.shape = [size // voxel_mm for size in SHAPE]

    def forward(self, corners: Tensor) -> Tensor:
        x, y, z = self.shape
        # An axis at a time, which OpenCV does much faster than all at once.
        for before, after in ((x * y * z, 1), (x * y, 2 * z), (x, 4 * y * z)):
            corners = corners.reshape(-1, 2, before, after).transpose(1, 2)
        return corners.reshape(1, -1, 2 * x, 2 * y, 2 * z)


def _for_opencv(trained: UNet) -> UNet:
    """The same function, from the blocks to the corners of ``segmenter.network.predict``.

    OpenCV is slow on an input of one channel, and version 4 has no transposed convolution in 3D.
    """
    network = copy.deepcopy(trained)
    for level, voxel_mm in ((network.encode_8, 8), (network.decode_4, 4)):
        level[-1] = nn.Sequential(_to_corners(level[-1]), _Interleave(voxel_mm))
    network.decode_2[-1] = _to_corners(network.decode_2[-1])
    network.stem[0] = _on_blocks(network.stem[0].weight, None)
    fine = network.encode_1
    shifted = [functional.pad(fine.weight, (z, 1 - z, y, 1 - y, x, 1 - x)) for x, y, z in np.ndindex(2, 2, 2)]
    network.encode_1 = _on_blocks(torch.cat(shifted, dim=1), fine.bias.repeat_interleave(8))
    each_corner = torch.kron(network.classify.weight.flatten(1), torch.eye(8))[..., None, None, None]
    network.classify = _convolution(each_corner, network.classify.bias.repeat_interleave(8))
    return network.eval()


@torch.no_grad()
def export(network: UNet, path: Path) -> None:
    """The exporter folds each normalisation into its convolution."""
    blocks = torch.from_numpy(in_blocks(np.zeros(SHAPE)))
    # The newer exporter writes each layer's source path into the file.
    torch.onnx.export(_for_opencv(network), (blocks,), path, input_names=["blocks"], opset_version=13, dynamo=False)

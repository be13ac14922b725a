"""Images a second of dlr's training loop, against a plain fp32 PyTorch loop with the same network and augmentation.

Run as ``python benchmarks/training_speed.py``; it takes a GPU if there is one.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from nipype_adsig.deep.devices import choose_device, half_precision, reproducibly
from nipype_adsig.deep.networks import build_network
from nipype_adsig.deep.recipe import BACKBONE_TITLES, Recipe
from nipype_adsig.deep.training import Trainer


def plain_loop(recipe: Recipe, scans: np.ndarray, y: np.ndarray, device: torch.device) -> Callable[[int], float]:
    """Its slices are enlarged beforehand, outside the timing, and wait on the host."""
    images = nn.functional.interpolate(torch.tensor(np.concatenate(scans)) / 127.5 - 1, recipe.size, mode="bilinear")
    dataset = TensorDataset(images, torch.tensor(y.repeat(scans.shape[1])))
    network = build_network(recipe, 1, 2).to(device).train()
    optimizer = torch.optim.SGD(network.parameters(), recipe.learning_rate)

    def run_epoch(epoch: int) -> float:
        total = 0.0
        for batch, labels in DataLoader(dataset, recipe.batch_size, shuffle=True):
            batch, labels = batch.to(device), labels.to(device)
            batch = torch.where(torch.rand(len(batch), 1, 1, 1, device=device) < 0.5, batch.flip(-1), batch)
            loss = nn.functional.cross_entropy(network(batch + recipe.noise * torch.randn_like(batch)), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        return total

    return run_epoch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--backbone", default="resnet34", choices=BACKBONE_TITLES)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--size", type=int, default=224)
    options = parser.parse_args()
    device = choose_device(options.device)
    gpu = device.type == "cuda"
    recipe = Recipe(options.backbone, (options.size, options.size), batch_size=options.batch_size, noise=0.05)
    y = np.arange(64 if gpu else 2) % 2
    scans = np.random.default_rng(0).integers(256, size=(len(y), recipe.batch_size, 1, 109, 109), dtype=np.uint8)
    # Both loops read their loss, so the GPU has finished when they return.
    clock = time.perf_counter if gpu else time.process_time
    speeds: dict[str, list[float]] = {"plain fp32": [], "dlr": []}
    with reproducibly(device):
        loops = plain_loop(recipe, scans, y, device), Trainer(recipe, list(scans), y, device).run_epoch
        for epoch in range(4):
            for measured, loop in zip(speeds.values(), loops, strict=True):
                start = clock()
                loop(epoch)
                measured.append(len(y) * recipe.batch_size / (clock() - start))
    plain, ours = (statistics.median(measured[1:]) for measured in speeds.values())
    where = f"{torch.cuda.get_device_name(device)} in {half_precision(device)}" if gpu else "one CPU core in fp32"
    print(f"{options.backbone}, {options.size} pixels, batches of {recipe.batch_size}, on {where}")
    print(f"plain fp32 {plain:.1f}, dlr {ours:.1f} images a second: {ours / plain:.2f} times")


if __name__ == "__main__":
    main()

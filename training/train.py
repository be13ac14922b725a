"""Make the segmenter's weights: ``python -m training.train WORK_DIR``. Run it again to resume."""

import argparse
import pickle
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from nipype_adsig.files import atomic
from training.crops import cut_crops
from training.export import export
from training.labelling import label_scans
from training.network import UNet
from training.optimiser import Muon
from training.split import add_data_option, ixi_heads
from training.stages import FIRST_STEPS, SECOND_STEPS, FirstStage, SecondStage

MUON_RATE, ADAM_RATE = 0.014, 0.008
CHECKPOINT_STEPS = 100
Made = TypeVar("Made")


def made_once(path: Path, make: Callable[[], Made]) -> Made:
    if not path.exists():
        with atomic(path) as unfinished:
            unfinished.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def make_optimisers(network: UNet) -> list[torch.optim.Optimizer]:
    normalised = [block[0] for block in network.modules() if isinstance(block, nn.Sequential)]
    kernels = [layer.weight for layer in normalised if isinstance(layer, nn.Conv3d)]
    others = [each for each in network.parameters() if not any(each is kernel for kernel in kernels)]
    return [Muon(kernels, MUON_RATE, 0.05), torch.optim.AdamW(others, ADAM_RATE, (0.9, 0.99), fused=True)]


def train(network: UNet, stage: FirstStage | SecondStage, checkpoint: Path, seed: int) -> UNet:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    optimisers = make_optimisers(network)
    done = 0
    if checkpoint.exists():
        done, *states = torch.load(checkpoint, device)
        for part, state in zip([network, *optimisers], states, strict=True):
            part.load_state_dict(state)
    scores = []
    steps = range(done, stage.steps)
    # Another process draws the examples meanwhile.
    draw = partial(stage.examples, seed)
    batches: DataLoader = DataLoader(steps, batch_size=None, collate_fn=draw, num_workers=1)  # type: ignore[arg-type]
    for step, examples in zip(steps, batches, strict=True):
        network.train(stage.gathers_statistics(step))
        for optimiser, rate in zip(optimisers, (MUON_RATE, ADAM_RATE), strict=True):
            optimiser.param_groups[0]["lr"] = rate * stage.rate_factor(step)
        images, labels = (torch.stack(each).to(device) for each in zip(*examples, strict=True))
        loss, dice, _ = stage.loss(network(images[:, None]), labels)
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimiser in optimisers:
            optimiser.step()
        scores.append(dice[0, 1:].cpu().numpy())
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == stage.steps:
            with atomic(checkpoint) as unfinished:
                torch.save([step + 1, *(part.state_dict() for part in [network, *optimisers])], unfinished)
            mean = np.mean(scores, axis=0).round(3)
            print(f"step {step + 1}, {time.process_time():.0f} CPU s: training soft Dice {mean}", flush=True)
            scores.clear()
    return network.cpu().eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="folder for the crops, the checkpoint and the weights")
    add_data_option(parser)
    parser.add_argument("--steps", type=int, nargs=2, default=(FIRST_STEPS, SECOND_STEPS), help="of each stage")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    torch.set_flush_denormal(True)
    work, seed = options.work, options.seed
    first_steps, second_steps = options.steps
    crops = made_once(work / "crops.pickle", partial(cut_crops, options.data))
    torch.manual_seed(seed)
    network = train(UNet(), FirstStage(crops, first_steps), work / f"seed-{seed}.pt", seed)
    export(network, work / "first.onnx")
    labelling = partial(label_scans, crops.traced, ixi_heads(options.data, held_out=False), work / "first.onnx")
    traced, heads = made_once(work / f"seed-{seed}-labels.pickle", labelling)
    second = SecondStage(replace(crops, traced=traced), heads, second_steps)
    network = train(network, second, work / f"seed-{seed}-second.pt", seed)
    export(network, work / "weights.onnx")


if __name__ == "__main__":
    main()

"""Make the segmenter's weights: ``python -m training.train WORK_DIR``. Run it again to resume."""

import argparse
import pickle
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from training.crops import Crops, cut_crops
from training.examples import drawn_example, traced_example
from training.export import export
from training.loss import segmentation_loss
from training.network import UNet
from training.optimiser import Muon
from training.split import add_data_option

STEPS = 10_000
MUON_RATE, ADAM_RATE = 0.014, 0.008
WARM_UP_STEPS = 20
# Shares of the run. Batches of two give noisy statistics, so the end is trained with those that inference uses.
DECAY_FROM, FREEZE_STATISTICS_FROM = 0.4, 0.7
DRAWN_CHANCE = 0.6
CHECKPOINT_STEPS = 100


def load_crops(data: Path, work: Path) -> Crops:
    path = work / "crops.pickle"
    if not path.exists():
        partial = path.with_suffix(".partial")
        partial.write_bytes(pickle.dumps(cut_crops(data)))
        partial.replace(path)
    return pickle.loads(path.read_bytes())


def make_batch(crops: Crops, seed: int, step: int) -> tuple[Tensor, Tensor]:
    """Two examples, the first always traced. They depend on the seed and step alone, so a resumed run sees the same."""
    rng = np.random.default_rng([seed, step])
    second = drawn_example if rng.random() < DRAWN_CHANCE else traced_example
    images, labels = zip(traced_example(crops, rng), second(crops, rng), strict=True)
    return torch.stack(images)[:, None], torch.stack(labels)


def make_optimisers(network: UNet) -> list[torch.optim.Optimizer]:
    normalised = [block[0] for block in network.modules() if isinstance(block, nn.Sequential)]
    kernels = [layer.weight for layer in normalised if isinstance(layer, nn.Conv3d)]
    others = [each for each in network.parameters() if not any(each is kernel for kernel in kernels)]
    return [Muon(kernels, MUON_RATE, 0.05), torch.optim.AdamW(others, ADAM_RATE, (0.9, 0.99), fused=True)]


def rate_factor(step: int, steps: int) -> float:
    return min((step + 1) / WARM_UP_STEPS, 1.0, (1 - step / steps) / (1 - DECAY_FROM))


def train(crops: Crops, checkpoint: Path, steps: int, seed: int) -> UNet:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(seed)
    network = UNet().to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    optimisers = make_optimisers(network)
    done = 0
    if checkpoint.exists():
        done, *states = torch.load(checkpoint, device)
        for part, state in zip([network, *optimisers], states, strict=True):
            part.load_state_dict(state)
    scores = []
    for step in range(done, steps):
        network.train(step < FREEZE_STATISTICS_FROM * steps)
        for optimiser, rate in zip(optimisers, (MUON_RATE, ADAM_RATE), strict=True):
            optimiser.param_groups[0]["lr"] = rate * rate_factor(step, steps)
        images, labels = (each.to(device) for each in make_batch(crops, seed, step))
        loss, dice = segmentation_loss(network(images), labels)
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimiser in optimisers:
            optimiser.step()
        scores.append(dice[0, 1:].cpu().numpy())
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps:
            partial = checkpoint.with_suffix(".partial")
            torch.save([step + 1, *(part.state_dict() for part in [network, *optimisers])], partial)
            partial.replace(checkpoint)
            mean = np.mean(scores, axis=0).round(3)
            print(f"step {step + 1}, {time.process_time():.0f} CPU s: training soft Dice {mean}", flush=True)
            scores.clear()
    return network.cpu().eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="folder for the crops, the checkpoint and the weights")
    add_data_option(parser)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    torch.set_flush_denormal(True)
    crops = load_crops(options.data, options.work)
    network = train(crops, options.work / f"seed-{options.seed}.pt", options.steps, options.seed)
    export(network, options.work / "weights.onnx")


if __name__ == "__main__":
    main()

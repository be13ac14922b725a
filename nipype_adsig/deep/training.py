"""Training a network on slices, stopping on held-out people, and resuming from a checkpoint."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax
from torch import nn

from nipype_adsig.deep.devices import choose_device, half_precision, reproducibly
from nipype_adsig.deep.inference import as_images, place, pooled_outputs
from nipype_adsig.deep.networks import build_network
from nipype_adsig.deep.recipe import Recipe
from nipype_adsig.errors import InputError
from nipype_adsig.files import atomic, digest
from nipype_adsig.learning.classifiers import balanced_weights
from nipype_adsig.learning.splits import Split, repeat_seed

# Raise it when training gives other weights, so that old checkpoints are not resumed.
TRAINING_VERSION = 1
CHECKPOINT_SECONDS = 60.0


class Trainer:
    """A network and its optimiser, with the training slices on its device."""

    def __init__(self, recipe: Recipe, scans: Sequence[np.ndarray], y: np.ndarray, device: torch.device) -> None:
        self.recipe = recipe
        self.device = device
        self.half = half_precision(device)
        torch.manual_seed(recipe.seed)
        self.network = build_network(recipe, scans[0].shape[1], int(y.max()) + 1)
        place(self.network, device)
        options: dict[str, Any] = {"lr": recipe.learning_rate, "fused": True if device.type == "cuda" else None}
        self.optimizer: torch.optim.Optimizer = (
            torch.optim.SGD(self.network.parameters(), momentum=recipe.momentum, **options)
            if recipe.optimizer == "sgd"
            else torch.optim.Adam(self.network.parameters(), **options)
        )
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.half == torch.float16)
        counts = np.array([len(scan) for scan in scans])
        # Classes count equally, and so do scans, however many slices they have.
        shares = (balanced_weights(y) * counts.mean() / counts).repeat(counts)
        self.slices = torch.from_numpy(np.concatenate(scans)).to(device)
        self.labels = torch.tensor(y.repeat(counts), dtype=torch.long, device=device)
        self.shares = torch.tensor(shares, dtype=torch.float32, device=device)

    def _augmented(self, rows: torch.Tensor) -> torch.Tensor:
        slices = self.slices[rows]
        mirrored = torch.rand(len(rows), 1, 1, 1, device=self.device) < 0.5
        images = as_images(torch.where(mirrored, slices.flip(-1), slices), self.recipe.size)
        return images + self.recipe.noise * torch.randn_like(images) if self.recipe.noise else images

    def run_epoch(self, epoch: int) -> float:
        """Returns the mean loss. Each epoch has its own seed, so a resumed training takes the same course."""
        torch.manual_seed(repeat_seed(self.recipe.seed, epoch))
        self.network.train()
        # Even batches: batch normalisation cannot work on a last one of a single slice.
        batches = max(len(self.slices) // self.recipe.batch_size, 1)
        total = torch.zeros((), device=self.device)  # Read once an epoch, since reading makes a GPU wait.
        for rows in torch.randperm(len(self.slices)).to(self.device).tensor_split(batches):
            images = self._augmented(rows)
            with torch.autocast(self.device.type, self.half, enabled=self.half is not None):
                scores = self.network(images)
            losses = nn.functional.cross_entropy(scores.float(), self.labels[rows], reduction="none")
            loss = (losses * self.shares[rows]).mean()
            self.optimizer.zero_grad()
            self.scaler.scale(loss).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            total += loss.detach()
        return total.item() / batches

    def held_out_loss(self, scans: Sequence[np.ndarray], y: np.ndarray) -> float:
        """Of whole scans, since it is people who are scored."""
        scores = pooled_outputs(self.network, scans, self.recipe.size, self.device)
        return -float(np.mean(balanced_weights(y) * log_softmax(scores, axis=1)[np.arange(len(y)), y]))

    def wanted_weights(self) -> dict[str, torch.Tensor]:
        state = self.network.part(self.recipe.output).state_dict()
        return {
            name: value.to("cpu", copy=True, memory_format=torch.contiguous_format) for name, value in state.items()
        }

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name).state_dict() for name in ("network", "optimizer", "scaler")}

    def resume(self, state: dict[str, Any]) -> None:
        for name, saved in state.items():
            getattr(self, name).load_state_dict(saved)


@dataclass
class _Progress:
    """A checkpoint. ``losses`` has the training and the held-out loss of each epoch so far."""

    losses: list[list[float]] = field(default_factory=list)
    best_epoch: int = -1
    best: dict[str, torch.Tensor] = field(default_factory=dict)
    trainer: dict[str, Any] = field(default_factory=dict)

    def finished(self, recipe: Recipe) -> bool:
        return len(self.losses) >= min(recipe.epochs, self.best_epoch + 1 + recipe.patience)

    def save(self, file: Path) -> None:
        with atomic(file) as partial:
            torch.save(vars(self), partial)


def _checkpoint_name(recipe: Recipe, scans: Sequence[np.ndarray], y: np.ndarray, split: Split, device: str) -> str:
    contents = [(scan.shape, hashlib.sha256(scan.tobytes()).hexdigest()) for scan in scans]
    return f"{digest(TRAINING_VERSION, asdict(recipe), contents, y.tolist(), [s.tolist() for s in split], device)}.pt"


def train_network(
    recipe: Recipe,
    scans: Sequence[np.ndarray],
    y: np.ndarray,
    split: Split,
    device: str = "auto",
    checkpoints: Path | None = None,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Train on the first rows of ``split``, until the loss on the second has not fallen for ``patience`` epochs.

    A checkpoint is named by all that shapes the weights, so a finished one serves any job that needs that network.

    Returns
    -------
    weights : dict
        Those of the best epoch, for ``apply_network``.
    losses : numpy.ndarray
        (epochs, 2): in training, and held out.
    """
    target, (train, held_out) = choose_device(device), split
    file = checkpoints and checkpoints / _checkpoint_name(recipe, scans, y, split, target.type)
    progress = _Progress(**torch.load(file, "cpu", weights_only=True)) if file and file.exists() else _Progress()
    if not progress.finished(recipe):
        with reproducibly(target):
            trainer = Trainer(recipe, [scans[row] for row in train], y[train], target)
            trainer.resume(progress.trainer)
            _continue(trainer, progress, [scans[row] for row in held_out], y[held_out], file)
    if not progress.best:
        raise InputError(f"the training of {recipe.architecture} diverged: lower its learning-rate")
    return {name: value.numpy() for name, value in progress.best.items()}, np.array(progress.losses)


def _continue(
    trainer: Trainer, progress: _Progress, scans: Sequence[np.ndarray], y: np.ndarray, file: Path | None
) -> None:
    saved = time.monotonic()
    while not progress.finished(trainer.recipe):
        epoch = len(progress.losses)
        progress.losses.append([trainer.run_epoch(epoch), trainer.held_out_loss(scans, y)])
        if progress.losses[-1][1] < (progress.losses[progress.best_epoch][1] if progress.best else np.inf):
            progress.best_epoch = epoch
            progress.best = trainer.wanted_weights()
        finished = progress.finished(trainer.recipe)
        if file and (finished or time.monotonic() - saved >= CHECKPOINT_SECONDS):
            progress.trainer = {} if finished else trainer.state()
            progress.save(file)
            saved = time.monotonic()

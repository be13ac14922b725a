from dataclasses import replace

import numpy as np
import pytest

from nipype_adsig.deep.recipe import SMALL_VGG, SMALLEST_SIZE, Recipe
from nipype_adsig.errors import InputError

torch = pytest.importorskip("torch")

from nipype_adsig.deep import training  # noqa: E402
from nipype_adsig.deep.inference import apply_network, as_images  # noqa: E402

CPU = torch.device("cpu")
SMALL = Recipe(SMALL_VGG, (16, 16), "scores", "adam", 0.003, epochs=4, noise=0.05)
SPLIT = np.arange(8), np.arange(8, 12)


@pytest.fixture
def cohort(make_slices):
    X, y = make_slices(12)
    return [scan[:, None] for scan in X["T1w:features"]], y


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize(("backbone", "size"), SMALLEST_SIZE.items())
def test_each_backbone_learns_by_the_default_recipe(backbone, size, make_slices):
    X, y = make_slices(8, effect=2, slices=1)
    recipe, scans = Recipe(backbone, (size, size), noise=0.05), [scan[:, None] for scan in X["T1w:features"]]
    with training.reproducibly(CPU):
        trainer = training.Trainer(recipe, scans, y, CPU)
        first_filters = next(trainer.network.parameters()).detach().clone()
        losses = [trainer.run_epoch(epoch) for epoch in range(8 if "resnet" in backbone else 14)]
    assert np.mean(losses[-2:]) < 0.75 * np.mean(losses[:2]), losses
    assert not torch.equal(first_filters, next(trainer.network.parameters()))
    features = apply_network(recipe, {k: v.numpy() for k, v in trainer.wanted_weights().items()}, 2, scans)
    assert features.shape == (8, {"res": 512, "inc": 2048}.get(backbone[:3], 256)) and features.std(axis=0).any()


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_the_mixed_precision_loop_learns(half, cohort, monkeypatch):
    monkeypatch.setattr(training, "half_precision", lambda device: half)
    trainer, types = training.Trainer(SMALL, *cohort, CPU), set()
    trainer.network.register_forward_hook(lambda module, images, scores: types.add(scores.dtype))
    losses = [trainer.run_epoch(epoch) for epoch in range(4)]
    assert types == {half} and trainer.scaler.is_enabled() == (half == torch.float16)
    assert losses[-1] < 0.5 * losses[0]


def test_slices_are_scaled_by_one_rule_whatever_their_range():
    slices = torch.tensor([0, 51, 255], dtype=torch.uint8).view(3, 1, 1, 1).expand(3, 1, 5, 5)
    images = as_images(slices, (224, 224))
    assert images.shape == (3, 1, 224, 224)
    assert images.mean(dim=(1, 2, 3)).tolist() == pytest.approx([-1, -0.6, 1], abs=1e-5)


def test_a_killed_training_resumes_to_the_same_weights(cohort, tmp_path, monkeypatch):
    whole, _ = training.train_network(SMALL, *cohort, SPLIT, "cpu")
    run_epoch, epochs = training.Trainer.run_epoch, []

    def killed_once(trainer, epoch):
        epochs.append(epoch)
        if epochs == [0, 1, 2]:
            raise KeyboardInterrupt
        return run_epoch(trainer, epoch)

    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training.Trainer, "run_epoch", killed_once)
    with pytest.raises(KeyboardInterrupt):
        training.train_network(SMALL, *cohort, SPLIT, "cpu", tmp_path)
    for _ in range(2):
        assert same(whole, training.train_network(SMALL, *cohort, SPLIT, "cpu", tmp_path)[0])
    assert epochs == [0, 1, 2, 2, 3]


def test_a_checkpoint_serves_only_the_same_training(cohort, tmp_path):
    (scans, y), recipe = cohort, replace(SMALL, epochs=1)
    for arguments in [
        (recipe, scans, y, SPLIT),
        (recipe, scans, 1 - y, SPLIT),
        (recipe, [scans[0] // 2, *scans[1:]], y, SPLIT),
        (recipe, scans, y, SPLIT[::-1]),
        (replace(recipe, seed=1), scans, y, SPLIT),
    ]:
        training.train_network(*arguments, "cpu", tmp_path)
    assert len(list(tmp_path.iterdir())) == 5


def test_training_stops_early_and_keeps_its_best_epoch(cohort):
    scans, y = cohort
    contrary, recipe = np.where(np.arange(12) < 8, y, 1 - y), replace(SMALL, epochs=30, patience=2)
    weights, losses = training.train_network(recipe, scans, contrary, SPLIT, "cpu")
    assert len(losses) == losses[:, 1].argmin() + 3 < 30
    scores = torch.tensor(apply_network(recipe, weights, 2, scans[8:]))
    assert torch.nn.functional.cross_entropy(scores, torch.tensor(contrary[8:])) == pytest.approx(losses[:, 1].min())


def test_held_out_people_shape_no_weight(cohort):
    (scans, y), recipe = cohort, replace(SMALL, epochs=1)
    others = [*scans[:8], *(255 - scan for scan in scans[8:])]
    assert same(*(training.train_network(recipe, given, y, SPLIT, "cpu")[0] for given in (scans, others)))


def test_divergence_is_said_in_a_line(cohort):
    with pytest.raises(InputError, match="diverged: lower its learning-rate"):
        training.train_network(replace(SMALL, optimizer="sgd", learning_rate=1e30), *cohort, SPLIT, "cpu")


def test_the_callers_random_state_is_left_alone(cohort):
    before = torch.get_rng_state()
    training.train_network(replace(SMALL, epochs=1), *cohort, SPLIT, "cpu")
    assert torch.equal(before, torch.get_rng_state())

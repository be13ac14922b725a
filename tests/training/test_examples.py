"""The second stage's pairs of scans and their loss, on a synthetic hippocampus."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from nipype_adsig.imaging.segmenter.box import SHAPE  # noqa: E402
from training import labels as classes  # noqa: E402
from training.examples import scanned_twice  # noqa: E402
from training.loss import pair_loss, segmentation_loss  # noqa: E402


def ellipsoid(scale=1.0):
    x, y, z = np.indices(SHAPE)
    return torch.from_numpy(((x - 26) / 10) ** 2 + ((y - 36) / 26) ** 2 + ((z - 23) / 6) ** 2 < scale**2).long()


def logits_of(*outlines):
    return 12.0 * torch.nn.functional.one_hot(torch.stack(outlines), len(classes.CLASSES)).movedim(-1, 1)


@pytest.mark.parametrize("seed", range(8))
def test_both_scans_of_a_pair_show_the_labelled_anatomy(seed):
    labels = ellipsoid()
    image = torch.where(labels > 0, 0.3, 1.0)
    (plain, plain_labels), (clinical, clinical_labels) = scanned_twice(image, labels, np.random.default_rng(seed))
    assert torch.equal(plain_labels, labels)
    assert torch.equal(clinical_labels, labels)
    assert not torch.equal(plain, clinical)
    around = ellipsoid(1.6) > ellipsoid(1.3)
    for scan in (plain, clinical):
        assert scan.shape == SHAPE
        assert scan[ellipsoid(0.6) > 0].median() < scan[around].median()


def test_a_pair_pays_for_differing_but_not_for_an_error_in_its_labels():
    labels = torch.stack([ellipsoid()] * 2)

    def extra(*scales):
        logits = logits_of(*map(ellipsoid, scales))
        return float(pair_loss(logits, labels).loss - segmentation_loss(logits, labels).loss)

    assert extra(0.9, 0.9) == 0
    assert extra(1.0, 0.9) > extra(1.0, 0.97) > 0


def test_the_plain_scan_is_not_drawn_towards_the_clinical_one():
    labels = torch.stack([ellipsoid()] * 2)
    logits = (0.5 * logits_of(ellipsoid(), ellipsoid(0.9))).requires_grad_()
    paired, alone = (
        torch.autograd.grad(loss(logits, labels).loss, logits)[0] for loss in (pair_loss, segmentation_loss)
    )
    assert torch.equal(paired[0], alone[0])
    assert not torch.equal(paired[1], alone[1])

import numpy as np
import pytest
import torch
from sklearn.metrics import confusion_matrix

import noisework as nw

ASYMMETRIC = [[0.7, 0.1, 0], [0.3, 0.5, 0], [0, 0.4, 1]]


@pytest.mark.parametrize(
    ("transition", "expected"),
    [
        (ASYMMETRIC, ASYMMETRIC),
        ("symmetric 0.4", [[0.6, 0.2, 0.2], [0.2, 0.6, 0.2], [0.2, 0.2, 0.6]]),
        ("pair 0.3", [[0.7, 0, 0.3], [0.3, 0.7, 0], [0, 0.3, 0.7]]),
        ("one_class 0.2", [[1, 0.2, 0.2], [0, 0.8, 0], [0, 0, 0.8]]),
        ("none", np.eye(3)),
    ],
)
def test_observed_frequencies_match_transition_matrix(transition, expected):
    labels = np.tile(["ant", "bee", "wasp"], 10_000)
    noisy = nw.add_label_noise(labels, transition, 0)
    np.testing.assert_allclose(confusion_matrix(labels, noisy, normalize="true").T, expected, atol=0.02)


def test_draw_depends_only_on_seed_and_keeps_tensor_type():
    labels = torch.tensor([3, 8] * 100, dtype=torch.int32)
    noisy = nw.add_label_noise(labels, "symmetric 0.3", 1)
    assert (noisy.dtype, set(noisy.tolist()), labels.tolist()) == (torch.int32, {3, 8}, [3, 8] * 100)
    assert noisy.tolist() == nw.add_label_noise(labels.tolist(), "symmetric 0.3", np.int64(1)).tolist()
    assert noisy.tolist() != nw.add_label_noise(labels, "symmetric 0.3", 2).tolist()
    assert set(nw.add_label_noise([0] * 100, ASYMMETRIC, 0, classes=range(3))) == {0, 1}


@pytest.mark.parametrize(
    ("labels", "transition", "message"),
    [
        ([0, 1], ASYMMETRIC, "3×3, for 2 classes"),
        ([0, 1, 2], np.transpose(ASYMMETRIC), "transpose"),
        ([[0, 1]], "pair 0.1", "must have the shape"),
        ([0, 1, np.nan], "pair 0.1", "NaN"),
        ([1, 1], "pair 0.1", "two or more distinct classes"),
        ([0, 1], "cifar10n worse_label", "must be synthetic"),
    ],
)
def test_invalid_arguments_are_rejected(labels, transition, message):
    with pytest.raises(ValueError, match=message):
        nw.add_label_noise(labels, transition, 0)

"""The stage that compares the estimators of the transition matrix."""

from types import SimpleNamespace

import numpy as np
import pytest

from noisework.stages import refit_transition
from tests.studies.fake_run import FakeRun


@pytest.mark.parametrize(("has_images", "expected"), [(True, "media"), (False, "table")])
def test_clean_label_oracle_has_the_modality_of_the_estimator(monkeypatch, has_images, expected):
    """The modality decides whether the penalty is selected on a sample, so it changes the oracle's accuracy."""
    modalities = []

    class RecordingRefitter(refit_transition.Refitter):
        def __init__(self, inputs, *arguments):
            modalities.append(inputs.modality)
            super().__init__(inputs, *arguments)

    monkeypatch.setattr(refit_transition, "Refitter", RecordingRefitter)
    labels, outputs = np.arange(120) % 2, {}
    x = np.random.default_rng(0).normal(labels[:, None] - 0.5, 0.1, (120, 3))
    parent = FakeRun(
        {
            "features": {"train": x, "test": x, "of_pictures": has_images},
            "observed": {"labels": labels, "classes": [0, 1]},
            "truth": {"labels": labels, "transition": np.eye(2)},
        }
    )
    spec = {"estimators": [], "seed": 0, "replicate": 0}
    parents = {"features": parent, "labels": parent}
    refit_transition.run(SimpleNamespace(spec=spec, parents=parents, save_arrays=outputs.__setitem__))
    assert modalities == [expected, expected]
    np.testing.assert_array_equal(outputs["predictions"]["clean_labels"], labels)

"""Sample noisy labels, and fit one linear classifier with each loss correction, on the same features and folds.

`scores.npz` has the true `transition` matrix, and for each of the `methods` its `matrices`, its selected `penalties`
and its `accuracies` on the clean test labels. Only the oracle `forward_true` is given the true matrix.
"""

from collections.abc import Iterator

import numpy as np

from noisework.cache.job import Job
from noisework.core.random_streams import create_rng, derive_seed
from noisework.core.specs.noise_map import CorrectionsSpec
from noisework.core.transition_matrices import TRANSITION_FAMILIES, sample_noisy_labels
from noisework.data.datasets.dataset import Dataset, select_subset
from noisework.label_noise.estimators.anchors import percentile
from noisework.label_noise.estimators.linear import CrossFitter, compute_forward_losses, compute_linear_logits
from noisework.label_noise.estimators.refit import Refitter
from noisework.label_noise.estimators.volminnet import MAX_ITERATIONS, CorrectedFit, fit_volminnet
from noisework.stages.refit_transition import build_inputs

_PENALTY_FACTORS = 10 ** (0.5 - np.arange(12) / 2)  # multiples of the penalty of refit's uncorrected classifier


def _fit_forward_path(fitter: CrossFitter, matrix: np.ndarray, penalties: np.ndarray) -> Iterator[CorrectedFit]:
    fit = None
    for penalty in penalties:
        fit = fitter.fit(matrix, penalty, fit, MAX_ITERATIONS)
        loss = compute_forward_losses(fit.logits, matrix, fitter.labels).mean()
        yield CorrectedFit(fit.weights, matrix[None], penalty, loss)


def _select_fit(path: Iterator[CorrectedFit]) -> CorrectedFit:
    """Return the fit at the first minimum of the validation loss along `path`."""
    best = next(path)
    for fit in path:
        if fit.validation_loss >= best.validation_loss:
            break
        best = fit
    return best


def run(job: Job) -> None:
    spec = CorrectionsSpec(**job.spec)
    data = select_subset(Dataset(**job.parents["data"].arrays("data")), spec.data, spec.seed)
    features, class_count = job.parents["features"].arrays("features"), len(data.classes)
    transition = TRANSITION_FAMILIES[spec.noise](class_count, spec.rate)
    rng = create_rng(spec.seed, spec.replicate, "labels", f"{spec.data.name} {spec.noise} {spec.rate}")
    labels = sample_noisy_labels(data.y, transition, rng)

    inputs = build_inputs(features)
    refitter = Refitter(inputs, labels, class_count, derive_seed(spec.seed, spec.replicate, "folds"))
    fitter = CrossFitter(inputs.features, labels, refitter.folds)
    candidates = refitter.plain.penalty * _PENALTY_FACTORS
    anchor_estimate = percentile(refitter.predict_noisy(), labels, None)
    fixed = {"uncorrected": np.eye(class_count), "forward_true": transition, "forward_anchors": anchor_estimate}
    selected = {name: _select_fit(_fit_forward_path(fitter, matrix, candidates)) for name, matrix in fixed.items()}
    # From its authors' initial matrix, VolMinNet can converge to the identity, a local optimum; so it has two starts.
    selected["volminnet"] = min(
        _select_fit(fit_volminnet(fitter, class_count, penalty) for penalty in candidates),
        fit_volminnet(fitter, class_count, selected["forward_anchors"].penalty, anchor_estimate),
        key=lambda fit: fit.validation_loss,
    )
    fits = {name: (fit.weights.mean(0), fit.matrices.mean(0), fit.penalty) for name, fit in selected.items()}
    refit = refitter.refit()
    fits["refit"] = refit.model.weights, refit.estimate.matrix, refit.penalty

    all_weights, matrices, penalties = zip(*fits.values(), strict=True)
    predictions = np.array([compute_linear_logits(weights, features["test"]).argmax(1) for weights in all_weights])
    scores = {"matrices": matrices, "penalties": penalties, "accuracies": (predictions == data.y_test).mean(1)}
    job.save_arrays("scores", {"transition": transition, "methods": list(fits), **scores})

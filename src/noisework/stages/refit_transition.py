"""Run the default estimator, and the others on the same features and folds.

`estimates.npz` has each estimator's transition matrix, `interval.npz` the default's bounds, and `predictions.npz` the
test labels of the classifier corrected by each estimate. The true labels are read last, for two oracle baselines.
"""

from collections.abc import Mapping

import numpy as np

from noisework.cache.job import Job
from noisework.core.random_streams import derive_seed
from noisework.core.registry import ESTIMATORS
from noisework.core.specs.label_noise import RefitSpec
from noisework.core.transition_matrices import check_transition
from noisework.label_noise.estimators.linear import CrossFitter, LinearFit, compute_linear_logits
from noisework.label_noise.estimators.refit import Inputs, Refitter


def build_inputs(features: Mapping[str, np.ndarray]) -> Inputs:
    """Return the training examples of the stage `extract_features`."""
    return Inputs(features["train"], modality="media" if features["of_pictures"] else "table")


def run(job: Job) -> None:
    spec = RefitSpec(**job.spec)
    features, observed = job.parents["features"].arrays("features"), job.parents["labels"].arrays("observed")
    x, labels, class_count = features["train"], observed["labels"], len(observed["classes"])
    seed = derive_seed(spec.seed, spec.replicate, "folds")
    inputs = build_inputs(features)
    refitter = Refitter(inputs, labels, class_count, seed)
    refit, noisy = refitter.refit(), refitter.predict_noisy()
    estimates = {
        name: check_transition(ESTIMATORS.load(name)(noisy, labels, x), class_count) for name in spec.estimators
    }
    job.save_arrays("estimates", {"refit": refit.estimate.matrix, **estimates})
    job.save_arrays("interval", dict(zip(("low", "high"), refit.estimate.interval, strict=True)))
    job.save_arrays("out_of_fold", {"probabilities": noisy.astype(np.float32)})

    plain = LinearFit(refitter.plain.weights.mean(0), refitter.plain.logits, refitter.plain.penalty)
    fitter = CrossFitter(x, labels, None)
    weights = {"uncorrected": plain.weights, "refit": refit.model.weights}
    weights |= {name: fitter.fit(matrix, refit.penalty, plain, 40).weights[0] for name, matrix in estimates.items()}
    truth = job.parents["labels"].arrays("truth")
    weights["true"] = fitter.fit(truth["transition"], refit.penalty, plain, 40).weights[0]
    if spec.replicate == 0:  # it does not depend on the noise
        weights["clean_labels"] = Refitter(inputs, truth["labels"], class_count, seed).plain.weights.mean(0)
    job.save_arrays(
        "predictions", {name: compute_linear_logits(w, features["test"]).argmax(1) for name, w in weights.items()}
    )

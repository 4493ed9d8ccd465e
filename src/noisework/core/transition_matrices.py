"""Noise transition matrices, T[i, j] = P(observed label i | true class j)."""

from typing import Any, Literal

import numpy as np

_SUM_TOLERANCE = 1e-3
HUMAN_LABELS = ("aggre_label", "random_label1", "random_label2", "random_label3", "worse_label")


def check_transition(transition: Any, class_count: int | None = None) -> np.ndarray:
    """Return the matrix as float64 with columns that sum to 1, or raise ValueError if it is invalid."""
    try:
        matrix = np.array(transition.tolist() if hasattr(transition, "detach") else transition, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError("the transition matrix must be a square array of numbers") from error
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or len(matrix) < 2:
        raise ValueError(f"the transition matrix must be square, 2×2 or more, not of shape {matrix.shape}")
    if class_count is not None and len(matrix) != class_count:
        raise ValueError(f"the transition matrix is {len(matrix)}×{len(matrix)}, for {class_count} classes")
    if not np.isfinite(matrix).all() or matrix.min() < 0:
        raise ValueError("the transition matrix has a negative, infinite or NaN entry")
    sums = matrix.sum(0)
    worst_column = np.abs(sums - 1).argmax()
    if abs(sums[worst_column] - 1) > _SUM_TOLERANCE + 1e-9:
        is_row_stochastic = np.allclose(matrix.sum(1), 1, atol=_SUM_TOLERANCE)
        raise ValueError(
            f"each column of the transition matrix must sum to 1, but column {worst_column} sums to "
            f"{sums[worst_column]:.4g}. T[i, j] is P(observed label i | true class j)"
            + ("; its rows sum to 1, so transpose it" if is_row_stochastic else "")
        )
    return matrix / sums


def invert_transition(matrix: np.ndarray) -> np.ndarray:
    if np.linalg.cond(matrix) > 1e6:
        raise ValueError(
            "the transition matrix is singular, so a backward method cannot invert it; use the forward loss"
        )
    return np.linalg.inv(matrix)


def make_symmetric_transition(class_count: int, rate: float) -> np.ndarray:
    """Return the matrix that flips a label with probability `rate`, uniformly to the other classes."""
    identity = np.eye(class_count)
    return (1 - rate) * identity + rate * (1 - identity) / (class_count - 1)


def make_pair_flip_transition(class_count: int, rate: float) -> np.ndarray:
    """Return the matrix that flips a label with probability `rate`, to the next class."""
    identity = np.eye(class_count)
    return (1 - rate) * identity + rate * np.roll(identity, 1, axis=0)


def make_one_class_transition(class_count: int, rate: float) -> np.ndarray:
    """Return the matrix that replaces a label by the first class with probability `rate`."""
    identity = np.eye(class_count)
    return (1 - rate) * identity + rate * identity[:, :1]


TransitionFamily = Literal["symmetric", "pair", "one_class"]
TRANSITION_FAMILIES = {
    "symmetric": make_symmetric_transition,
    "pair": make_pair_flip_transition,
    "one_class": make_one_class_transition,
}


def parse_noise_source(transition: Any) -> dict[str, Any]:
    """Return the LabelsSpec fields for a matrix, a key of TRANSITION_FAMILIES with a rate, or "cifar10n SET"."""
    if not isinstance(transition, str):
        return {"matrix": check_transition(transition).tolist()}
    match transition.split():
        case [family, rate] if family in TRANSITION_FAMILIES:
            if not 0 <= float(rate) < 1:
                raise ValueError(f"the noise rate must be in [0, 1), not {rate}")
            return {"family": family, "rate": float(rate)}
        case ["cifar10n", labels] if labels in HUMAN_LABELS:
            return {"human": labels}
    families = ", ".join(f"'{family} RATE'" for family in TRANSITION_FAMILIES)
    raise ValueError(f"give a matrix, {families}, or 'cifar10n' and one of {', '.join(HUMAN_LABELS)}")


def sample_noisy_labels(true_labels: np.ndarray, matrix: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    draws, observed = rng.random(len(true_labels)), np.empty(len(true_labels), np.int64)
    for label, column in enumerate(matrix.T):
        edges = column.cumsum()
        observed[true_labels == label] = np.searchsorted(edges / edges[-1], draws[true_labels == label], side="right")
    return observed


def count_label_pairs(observed: np.ndarray, true_labels: np.ndarray, class_count: int) -> np.ndarray:
    """Return the counts of label pairs, indexed by [observed label, true class]."""
    return np.bincount(observed * class_count + true_labels, minlength=class_count**2).reshape(class_count, class_count)


def normalise_columns(counts: np.ndarray) -> np.ndarray:
    """Scale each column to sum to 1. An all-zero column becomes that of the identity matrix."""
    counts = counts + np.diag(counts.sum(0) == 0)
    return counts / counts.sum(0)

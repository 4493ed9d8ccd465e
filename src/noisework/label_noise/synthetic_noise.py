"""`nw.add_label_noise`, for a user's own training code. Imports no torch."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from noisework.core.random_streams import create_rng
from noisework.core.transition_matrices import (
    TRANSITION_FAMILIES,
    check_transition,
    parse_noise_source,
    sample_noisy_labels,
)


def add_label_noise(labels: Any, transition: Any, seed: int, *, classes: ArrayLike | None = None) -> Any:
    """Return a copy of `labels` with class-conditional noise.

    Args:
        labels: The true labels, with shape (example_count,): an array, a list or a tensor.
        transition: "symmetric RATE" (to any other class), "pair RATE" (to the next class), "one_class RATE" (to the
            first class), "none" or None, or a matrix of shape (class_count, class_count) with
            T[i, j] = P(observed label i | true class j).
        seed: Determines the draw, which is independent of other generators that have this seed.
        classes: The classes, in the order of T. By default the sorted distinct labels, so pass them if a class may be
            absent from `labels`.

    Returns:
        The noisy labels: a tensor on the same device if `labels` is one, and otherwise a NumPy array.
    """
    is_tensor = hasattr(labels, "new_tensor")
    values = labels.cpu().numpy() if is_tensor else np.array(labels)
    if values.ndim != 1:
        raise ValueError(f"labels must have the shape (example_count,), not {values.shape}")
    if transition is None or (isinstance(transition, str) and transition == "none"):
        return labels.clone() if is_tensor else values
    if (values != values).any():
        raise ValueError("labels has a NaN")
    class_values = np.unique(values) if classes is None else np.asarray(classes)
    index_of = {label: index for index, label in enumerate(class_values.tolist())}
    if len(index_of) < max(2, len(class_values)):
        raise ValueError(f"label noise needs two or more distinct classes, not {class_values.tolist()!r:.80}")
    for label in set(values.tolist()) - index_of.keys():
        raise ValueError(f"the label {label!r} is not in classes")
    source = parse_noise_source(transition)
    if "human" in source:
        raise ValueError(f"transition must be synthetic here, not {transition!r}")
    if "family" in source:
        matrix = TRANSITION_FAMILIES[source["family"]](len(index_of), source["rate"])
    else:
        matrix = check_transition(source["matrix"], len(index_of))
    indices = np.array([index_of[label] for label in values.tolist()], int)
    noisy = class_values[sample_noisy_labels(indices, matrix, create_rng(operator.index(seed), "label noise"))]
    return labels.new_tensor(noisy) if is_tensor else noisy

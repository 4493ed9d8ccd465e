from noisework.core.specs.base import Rate, Spec
from noisework.core.specs.data import Selection
from noisework.core.transition_matrices import TransitionFamily


class CorrectionsSpec(Spec):
    """One sample of noisy labels, on which the loss corrections are compared."""

    data: Selection
    noise: TransitionFamily
    rate: Rate
    seed: int
    replicate: int

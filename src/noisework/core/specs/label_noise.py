from collections.abc import Iterable

from pydantic import PositiveInt

from noisework.core.registry import ESTIMATORS
from noisework.core.specs.base import Spec
from noisework.core.specs.data import Selection
from noisework.core.transition_matrices import TransitionFamily


class LabelsSpec(Spec):
    """Noisy labels, sampled from `matrix` or from `family` at `rate`, or taken from the CIFAR-10N set `human`."""

    data: Selection
    seed: int
    replicate: int
    matrix: tuple[tuple[float, ...], ...] | None = None
    family: TransitionFamily | None = None
    rate: float = 0
    human: str | None = None


class EstimateSpec(Spec):
    estimators: tuple[str, ...]
    epoch: PositiveInt | None = None  # at which the anchors were recorded; None uses the saved network

    def references(self) -> Iterable[str]:
        return map(ESTIMATORS.get_reference, self.estimators)


class FeaturesSpec(Spec):
    data: Selection
    seed: int
    side: PositiveInt | None  # input size of the pretrained backbone in pixels; None without a backbone


class RefitSpec(EstimateSpec):
    seed: int
    replicate: int

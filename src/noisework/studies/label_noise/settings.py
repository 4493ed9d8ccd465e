from collections.abc import Collection, Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from noisework.core.specs.base import Rate, Spec
from noisework.core.specs.data import DataSpec, Selection
from noisework.core.specs.training import Recipe
from noisework.core.transition_matrices import (
    TRANSITION_FAMILIES,
    TransitionFamily,
    check_transition,
    invert_transition,
    parse_noise_source,
)
from noisework.planning.label_runs import Transition, check_human_labels
from noisework.planning.shared_settings import (
    Distinct,
    Estimator,
    Model,
    OneOrMore,
    Replicates,
    check_run_limit,
    merge_settings,
)

PUBLISHED_ESTIMATOR = "top_k"
Method = Literal["forward_true", "forward_estimated", "backward_loss", "reweighted", "clean_labels"]


def _check_names(key: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{key} lists {name!r}, which is not one of {', '.join(known)}")


class Network(Spec):
    model: Model
    recipe: Recipe
    corrected_epochs: PositiveInt | None = None  # for loss-corrected training; recipe.epochs by default
    estimate_epoch: PositiveInt | None = None  # when the anchors are read; by default at the lowest validation loss
    splits: Annotated[NonNegativeInt, AfterValidator(check_run_limit)]  # 0 leaves the network out of this problem
    pooled_splits: Replicates = 1  # this many consecutive splits share their noisy labels and average their estimates
    methods: Distinct[Method]  # besides the uncorrected network and its inversion after training
    monitor: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_loss(self) -> Self:
        if set(self.methods) - {"clean_labels"}:
            self.recipe.require_default_loss("a correction for label noise")
        return self


class Backbone(Spec):
    weights: str = Field("timm/resnet18.a1_in1k", exclude=True)
    side: PositiveInt = 224


class Problem(Spec):
    data: DataSpec
    transition: Transition
    seeds: Replicates = 1  # samples of noisy labels, in the comparison of estimators
    backbone: Backbone | None = None
    networks: dict[str, Network] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_human_labels(self) -> Self:
        check_human_labels(self.transition, self.data)
        return self

    def check_matrix(self, class_count: int | None, *, invertible: bool) -> None:
        """Validate the transition matrix, as far as is possible before the data is read."""
        source = parse_noise_source(self.transition)
        if "matrix" in source:
            matrix = check_transition(source["matrix"], class_count)
        elif "family" in source and class_count:
            matrix = TRANSITION_FAMILIES[source["family"]](class_count, source["rate"])
        else:
            return
        if invertible:
            invert_transition(matrix)


class NoiseMap(Spec):
    """The comparison of loss corrections, on each data set under each noise type at each rate."""

    data: dict[str, Selection] = Field(default_factory=dict)
    problems: Distinct[str] = ()  # keys of `data` to run
    noise_types: OneOrMore[TransitionFamily] = ("symmetric",)
    rates: OneOrMore[Rate] = (0.2,)
    seeds: Replicates = 1  # samples of noisy labels

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        _check_names("problems", self.problems, self.data)
        return self


class Settings(Spec):
    """A problem's `networks` are the study's, with the changes listed there."""

    networks: dict[str, Network]
    problems: dict[str, Problem]
    reproduce: Distinct[str]  # problems to train the networks on
    models: OneOrMore[str]  # keys of `networks` to train
    compare: Distinct[str]  # problems to compare the estimators on
    estimators: OneOrMore[Estimator]
    noise_map: NoiseMap = NoiseMap()

    @model_validator(mode="before")
    @classmethod
    def _merge_networks(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not isinstance(values.get("problems"), dict):
            return values
        shared = {"networks": values.get("networks")}
        problems = {
            name: merge_settings(shared, overrides) if isinstance(overrides, dict) else overrides
            for name, overrides in values["problems"].items()
        }
        return {**values, "problems": problems}

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for key in ("reproduce", "compare", "models"):
            _check_names(key, getattr(self, key), self.networks if key == "models" else self.problems)
        return self

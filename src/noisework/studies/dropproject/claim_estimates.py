"""Estimators of the claims' quantities, from the cells that each claim names."""

from __future__ import annotations

from noisework.core.lazy_imports import pd
from noisework.reporting.evidence import Evidence, over_seeds
from noisework.reporting.statistics import BySeed, Estimate, subtract_by_seed
from noisework.reporting.study_results import Cell
from noisework.studies.dropproject.tables import compute_errors, count_epochs_to_target


def compute_cell_errors(cell: Cell) -> BySeed:
    return {seed: compute_errors(result) for seed, result in cell.arrays("results").items()}


def estimate_error_change(first: Cell, second: Cell) -> Evidence | None:
    return over_seeds(subtract_by_seed(compute_cell_errors(first), compute_cell_errors(second)))


def estimate_gain_change(noisy: Cell, standard: Cell, noisy_normalised: Cell, normalised: Cell) -> Evidence | None:
    gain = subtract_by_seed(compute_cell_errors(standard), compute_cell_errors(noisy))
    normalised_gain = subtract_by_seed(compute_cell_errors(normalised), compute_cell_errors(noisy_normalised))
    return over_seeds(subtract_by_seed(normalised_gain, gain))


def get_final_losses(cell: Cell) -> pd.Series:
    return pd.Series({seed: result["test_loss"][-1] for seed, result in cell.arrays("results").items()})


def _count_epochs(cell: Cell) -> pd.Series:
    target = cell.settings["target_accuracy"]
    return pd.Series({seed: count_epochs_to_target(result, target) for seed, result in cell.arrays("results").items()})


def estimate_epoch_change(first: Cell, second: Cell) -> Evidence | None:
    """Count a run that misses the target as epochs + 1.

    If both runs of a seed miss it, there is no interval. If all runs miss it, there is no estimate.
    """
    first_epochs, second_epochs = _count_epochs(first), _count_epochs(second)
    if first_epochs.isna().all() and second_epochs.isna().all():
        return None
    censored_epochs = first.settings["recipe"]["epochs"] + 1
    change = over_seeds(first_epochs.fillna(censored_epochs) - second_epochs.fillna(censored_epochs))
    if change and (first_epochs.isna() & second_epochs.isna()).any():
        return Evidence(Estimate(change.estimate.value), change.per_seed)
    return change

"""The values that the section's template prints, besides the claims."""

from __future__ import annotations

from typing import Any

from noisework.core.lazy_imports import pd
from noisework.core.transition_matrices import TRANSITION_FAMILIES, parse_noise_source
from noisework.reporting.dataframes import group_rows, list_unique
from noisework.reporting.study_data import StudyData
from noisework.studies.label_noise.noise_map import CONDITION_COLUMNS


def _summarise_baselines(data: StudyData) -> list[dict[str, Any]]:
    """Return the FCNN's mean accuracy by method, for each problem with `uncorrected` and `forward_estimated`."""
    baselines = []
    for problem, rows in group_rows(data("accuracy", model="fcnn", diverged=0), "problem"):
        means = dict(rows.groupby("method")["accuracy"].mean())
        if "uncorrected" in means and "forward_estimated" in means:
            class_count = data("matrices", problem=problem)["true"].nunique()
            baselines.append({"problem": problem, "chance": 1 / class_count, **means})
    return baselines


def _compute_noise_rates(data: StudyData) -> dict[str, float]:
    """Return each problem's label error probability, averaged over classes."""
    return {
        problem: 1 - rows["value"][rows["observed"] == rows["true"]].mean()
        for problem, rows in group_rows(data("matrices"), "problem")
    }


def _list_human_noise_problems(data: StudyData) -> list[str]:
    problems = data.settings["problems"]
    return [name for name in data.settings["compare"] if "human" in parse_noise_source(problems[name]["transition"])]


def _pivot_means(data: StudyData, column: str) -> pd.DataFrame:
    """Return the mean of `column`, with a row for each estimator and a column for each problem."""
    return data("estimators").pivot_table(column, index="estimator", columns="problem", sort=False)


def _find_extremes(values: pd.Series) -> dict[str, Any]:
    return {"least": values.min(), "most": values.max(), "least_on": values.idxmin(), "most_on": values.idxmax()}


def _compute_coverage(data: StudyData, problems: list[str]) -> float | None:
    rows = data("coverage", problem=problems)
    return rows["covered"].sum() / rows["entries"].sum() if len(rows) else None


def _compare_with_best_other(errors: pd.Series) -> dict[str, Any]:
    """Return the errors of refit and of the best other estimator, on one problem."""
    others = errors.drop("refit")
    best = others.idxmin() if len(others) else None
    return {"problem": errors.name, "ours": errors["refit"], "estimator": best, "error": others.min()}


def _summarise_comparison(data: StudyData) -> dict[str, Any] | None:
    if not len(data("estimators")):
        return None
    errors, accuracies = _pivot_means(data, "distance").drop("counted"), _pivot_means(data, "accuracy")
    gains = accuracies.loc["refit"] - accuracies.loc["uncorrected"]
    losses = [_compare_with_best_other(errors[problem]) for problem, best in errors.idxmin().items() if best != "refit"]
    human = _list_human_noise_problems(data)
    return {
        "estimators": len(errors),
        "problems": len(errors.columns),
        "wins": len(errors.columns) - len(losses),
        "losses": losses,
        "gain": {**_find_extremes(gains), "median": gains.median()},
        "synthetic_coverage": _compute_coverage(data, [problem for problem in errors if problem not in human]),
        "human_coverage": _compute_coverage(data, human),
        "human": [problem for problem in human if problem in errors],
    }


def _summarise_accuracies(accuracies: pd.DataFrame) -> dict[str, Any]:
    """Return each method's range of accuracy across the conditions, which are the rows. Empty without conditions."""
    return {method: _find_extremes(accuracies[method]) for method in accuracies if len(accuracies)}


def _summarise_noise_map(data: StudyData) -> dict[str, Any] | None:
    """Summarise the means over seeds, where T is diagonally dominant and, by noise type, where it is not."""
    rows = data("map")
    if not len(rows):
        return None
    index = ["diagonally_dominant", *CONDITION_COLUMNS]
    means = rows.pivot_table(["accuracy", "distance"], index, "method", sort=False).reset_index(index[0])
    is_dominant, noise_types = means[index[0]] == 1, means.index.get_level_values("noise")
    identified = means[is_dominant]
    return {
        "seeds": rows["seed"].nunique(),
        "not_dominant": {
            noise: _summarise_accuracies(means["accuracy"][~is_dominant & (noise_types == noise)])
            for noise in TRANSITION_FAMILIES
        },
        # The rest is over the diagonally dominant conditions.
        "conditions": len(identified),
        "mean_accuracy": dict(identified["accuracy"].mean()),
        "refit_closer": int((identified["distance", "refit"] < identified["distance", "volminnet"]).sum()),
    }


def build_facts(data: StudyData) -> dict[str, Any]:
    from noisework.label_noise.estimators.likelihood import CONFIDENT_FRACTION  # loads SciPy

    return {
        "methods": list_unique(data("accuracy"), "method"),
        "baselines": _summarise_baselines(data),
        "wrong_shares": _compute_noise_rates(data),
        "share": CONFIDENT_FRACTION,
        "comparison": _summarise_comparison(data),
        "map": _summarise_noise_map(data),
    }

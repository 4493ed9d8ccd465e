"""The study's tables, formatted for the paper."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable
from functools import partial

from noisework.core.lazy_imports import pd
from noisework.reporting.dataframes import filter_rows, find_nearest, group_rows, list_unique
from noisework.reporting.display_names import get_display_name
from noisework.reporting.study_data import StudyData
from noisework.reporting.tables.table import (
    Table,
    format_column_summary,
    format_mean_and_sd,
    format_number,
    format_percent,
)
from noisework.studies.label_noise.noise_map import METHOD_NAMES
from noisework.studies.label_noise.published import ACCURACY, MATRICES, NAMES

_COMPARED_ESTIMATORS = ("volminnet", "refit")


def _format_heading(key: str) -> str:
    """Return the display name of `key`, on two lines of similar length if it has several words."""
    name = get_display_name(key)
    break_index = find_nearest((index for index, character in enumerate(name) if character == " "), len(name) / 2)
    return name if break_index is None else f"{name[:break_index]}\n{name[break_index + 1 :]}"


def _wrap_problem_name(name: str) -> str:
    return name.replace("FashionMNIST", "Fashion\nMNIST")


def _format_by_network(rows: pd.DataFrame, key: str, column: str, number_format: str, scale: float) -> Table:
    cases = group_rows(rows, "problem", "model")
    table = Table(
        [
            key.capitalize(),
            *(
                _wrap_problem_name(NAMES.get(problem, get_display_name(problem))) + f"\n{get_display_name(model)}"
                for (problem, model), _ in cases
            ),
        ]
    )
    for value in list_unique(rows, key):
        table.add(
            get_display_name(value),
            *(
                format_column_summary(filter_rows(case, **{key: value}), column, number_format, scale)
                for _, case in cases
            ),
        )
    return table


def format_networks(data: StudyData) -> Table:
    """Format the settings of each network that trained."""
    columns = ["Hidden\nunits", "Batch", "Epochs,\nuncorrected", "Epochs,\ncorrected", "Estimate\nat epoch", "Splits"]
    table = Table(["Problem", "Network", *columns, "Splits per\nestimate"], 3)
    for problem, model in itertools.product(data.settings["reproduce"], data.settings["models"]):
        network = data.settings["problems"][problem]["networks"][model]
        if not network["splits"]:
            continue
        epochs, estimate_epoch = network["recipe"]["epochs"], network.get("estimate_epoch")
        is_pyramid = network["model"]["architecture"] == "pyramid"
        table.add(
            get_display_name(problem),
            get_display_name(model),
            "pyramid rule" if is_pyramid else ", ".join(map(str, network["model"]["hidden"])),
            network["recipe"]["batch"],
            epochs,
            network.get("corrected_epochs") or epochs,
            min(estimate_epoch, epochs) if estimate_epoch else "lowest loss",
            network["splits"],
            network.get("pooled_splits", 1),
        )
    return table


def format_accuracy(data: StudyData) -> Table:
    table = _format_by_network(data("accuracy"), "method", "accuracy", ".1f", 100)
    if cases := group_rows(data("accuracy"), "problem", "model"):
        table.rule()
        table.add(
            "published", *(format_percent(ACCURACY.get(problem, {}).get(model), 1) for (problem, model), _ in cases)
        )
        table.add("splits", *(rows["split"].nunique() for _, rows in cases))
    return table


def format_anchors(data: StudyData) -> Table:
    return _format_by_network(data("anchors"), "estimator", "distance", ".3f", 1)


def format_matrices(data: StudyData) -> Table:
    """Format the problems of up to four classes; the CSV file has all."""
    problems = [
        (problem, rows) for problem, rows in group_rows(data("matrices"), "problem") if rows["true"].nunique() <= 4
    ]
    models = list_unique(data("matrices"), "model")
    columns = [f"{get_display_name(model)}\n{source}" for model in models for source in ("ours", "published")]
    table = Table(["Problem", "True class", "Observed label", "T", *columns], 3)
    for problem, rows in problems:
        table.rule()
        classes = list_unique(rows, "true")
        for j, true in enumerate(classes):
            for i, observed in enumerate(classes):
                entry, cells = filter_rows(rows, true=true, observed=observed), []
                for model in models:
                    published = MATRICES.get(problem, {}).get(model) if len(classes) == 3 else None
                    cells.append(format_column_summary(filter_rows(entry, model=model), "estimate"))
                    cells.append(
                        format_mean_and_sd(published["mean"][i][j], published["sd"][i][j])
                        if published
                        else format_number(None)
                    )
                table.add(
                    "" if i or j else get_display_name(problem),
                    "" if i else true,
                    observed,
                    format_number(entry["value"].iloc[0]),
                    *cells,
                )
    return table


def format_estimators(column: str, number_format: str, scale: float, data: StudyData) -> Table:
    problems = group_rows(data("estimators"), "problem")
    table = Table(["Estimator", *(_format_heading(problem) for problem, _ in problems)])
    for name, rows in group_rows(data("estimators"), "estimator"):
        if rows[column].notna().any():
            table.add(
                get_display_name(name),
                *(
                    format_column_summary(filter_rows(rows, problem=problem), column, number_format, scale)
                    for problem, _ in problems
                ),
            )
    if not problems:
        return table
    table.rule()
    if column == "accuracy":
        table.add(
            "refit, minimum over seeds",
            *(format_percent(filter_rows(rows, estimator="refit")[column].min(), 1) for _, rows in problems),
        )
    else:
        coverages = [data("coverage", problem=problem) for problem, _ in problems]
        table.add(
            "refit, 95% CI coverage (%)",
            *(format_percent(rows["covered"].sum() / rows["entries"].sum(), 0) for rows in coverages),
        )
        table.add("refit, mean CI width", *(format_number(rows["width"].mean(), ".3f") for rows in coverages))
        table.add("seeds", *map(len, coverages))
    return table


def _wrap_words(text: str) -> str:
    return "\n".join(textwrap.wrap(text, 11))


def format_noise_map(data: StudyData) -> Table:
    """Format the accuracies (%) as mean ± standard deviation, and the mean ‖T̂ − T‖ of VolMinNet and refit."""
    accuracy_columns = map(_wrap_words, METHOD_NAMES.values())
    distance_columns = (f"‖T̂ − T‖\n{METHOD_NAMES[method]}" for method in _COMPARED_ESTIMATORS)
    table = Table(["Noise", *accuracy_columns, *distance_columns])
    for problem, problem_rows in group_rows(data("map"), "problem"):
        table.add_heading(get_display_name(problem))
        for (noise, rate), rows in group_rows(problem_rows, "noise", "rate"):
            by_method = dict(group_rows(rows, "method"))
            table.add(
                f"{get_display_name(noise)} {rate:g}" + ("" if rows["diagonally_dominant"].all() else "*"),
                *(format_column_summary(by_method[method], "accuracy", ".1f", 100) for method in METHOD_NAMES),
                *(format_number(by_method[method]["distance"].mean(), ".3f") for method in _COMPARED_ESTIMATORS),
            )
    return table


PRINTED: dict[str, Callable] = {
    "networks": format_networks,
    "accuracy": format_accuracy,
    "anchors": format_anchors,
    "matrices": format_matrices,
    "distances": partial(format_estimators, "distance", ".3f", 1),
    "corrected": partial(format_estimators, "accuracy", ".1f", 100),
    "map": format_noise_map,
}

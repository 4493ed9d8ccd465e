"""The tables that span all studies: claims and provenance."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import groupby
from typing import Any

import pandas as pd

from noisework.reporting.claims.verdicts import ClaimResult
from noisework.reporting.display_names import format_study_title
from noisework.reporting.setups import Departure
from noisework.reporting.tables.table import BLANK, Table, format_number

_LONG_COMMIT = re.compile(r"(@[0-9a-f]{7})[0-9a-f]{33}$")
_PUBLIC_DATASETS = {  # each data set's key in the bibliography, and the bundled sample of it
    "mnist": ("mnist", "mnist_sample"),
    "fashion_mnist": ("fashion", "fashion_sample"),
    "cifar10": ("cifar10",),
    "cifar10n": ("cifar10n",),
}
_VERDICT_WIDTHS = {"Published": 0.085, "Estimate": 0.14, "95% CI": 0.205, "Set-up": 0.09, "Verdict": 0.117}


def _tabulate_claims(
    claims: Collection[ClaimResult],
    table: Table,
    build_row: Callable[[ClaimResult], Mapping[str, Any]],
    get_name: Callable[[str], str],
) -> Table:
    """Add a row for each claim to `table`, under its study's name if there are several studies."""
    has_several_studies = len({result.study for result in claims}) > 1
    for study, results in groupby(claims, key=lambda result: result.study):
        if has_several_studies:
            table.add_heading(format_study_title(get_name(study)))
        for row in map(build_row, results):
            table.add(*(row[column] for column in table.header))
    return table


def _build_verdict_row(result: ClaimResult) -> dict[str, str]:
    return {
        "": result.id,
        "Claim": result.claim,
        "Published": result.definition.format_value(result.definition.published, unit=False),
        "Estimate": result.ours + (f"\n({result.size})" if result.size else ""),
        "95% CI": result.interval + (f"\n({result.wide_interval})" if result.wide else ""),
        "Set-up": result.setup,
        "Verdict": result.verdict_label,
    }


def build_verdicts_table(claims: Collection[ClaimResult], get_name: Callable[[str], str]) -> Table:
    """The columns that compare with an original work are omitted if no claim has one."""
    widths = dict(_VERDICT_WIDTHS)
    if all(result.definition.published is None for result in claims):
        del widths["Published"]
    if all(result.definition.original is None for result in claims):
        del widths["Set-up"]
    table = Table(["", "Claim", *widths], 2, [0, 1 - sum(widths.values()), *widths.values()])
    return _tabulate_claims(claims, table, _build_verdict_row, get_name)


def _build_criterion_row(result: ClaimResult) -> dict[str, Any]:
    quantity, source = result.definition.quantity or result.claim, result.definition.source
    return {
        "": result.id,
        "Quantity": f"{quantity} [{source}]" if source else quantity,
        "Criterion": result.criterion,
        "Seeds": result.seeds or BLANK,
    }


def build_criteria_table(claims: Collection[ClaimResult], get_name: Callable[[str], str]) -> Table:
    table = Table(["", "Quantity", "Criterion", "Seeds"], 3, [0, 0.8, 0.2, 0])
    return _tabulate_claims(claims, table, _build_criterion_row, get_name)


def build_untested_table(claims: Collection[ClaimResult]) -> Table:
    """List what would decide each claim that is neither supported nor contradicted."""
    ids_by_requirement, seed_counts = defaultdict(list), {}
    for result in claims:
        if result.verdict == "inconclusive" and result.seeds_needed and not result.trivial_passes:
            seed_counts[result.id] = f"{result.seeds_needed} seeds for {result.id}"
        elif result.needs:
            requirement = "The original’s settings" if result.needs_original_settings else result.needs
            ids_by_requirement[requirement].append(result.id)
    if seed_counts:
        ids_by_requirement[f"About {', '.join(seed_counts.values())}"] = list(seed_counts)
    table = Table(["Claims", "Required for a decision"], 2, [0.25, 0.75])
    for requirement, ids in ids_by_requirement.items():
        table.add(", ".join(ids), requirement)
    return table


def _format_departures(changes: Sequence[Departure]) -> str:
    """Format `changes`, with their keys' common prefix given once."""
    block = posixpath.commonpath([posixpath.dirname(change.setting.replace(".", "/")) for change in changes])
    start = len(block) + 1 if block else 0
    text = "; ".join(f"{change.setting[start:]} {change.original} (here {change.ours})" for change in changes)
    return f"In {block.replace('/', '.')}: {text}" if block else text


def build_setups_table(claims: Collection[ClaimResult]) -> Table:
    """List the departures from the original's settings, for the claims that were evaluated."""
    ids_by_departures = defaultdict(list)
    for result in claims:
        if result.departures and result.verdict != "not run":
            ids_by_departures[result.study, _format_departures(result.departures)].append(result.id)
    table = Table(["Claims", "Setting, with its value in the original (and here)"], 2, [0.15, 0.85])
    for (_, changes), ids in ids_by_departures.items():
        table.add(", ".join(ids), changes)
    return table


def build_per_seed_table(result: ClaimResult) -> Table:
    values = result.per_seed.set_index(["seed", "condition"])["value"].to_dict()
    seeds, conditions = (dict.fromkeys(result.per_seed[column]) for column in ("seed", "condition"))
    table = Table(["Seed or split", *(str(condition) or "Value" for condition in conditions)])
    for seed in seeds:
        table.add(seed, *(result.definition.format_value(values.get((seed, condition))) for condition in conditions))
    return table


def build_differences_table(mismatches: pd.DataFrame | None, claims: Mapping[str, ClaimResult]) -> Table:
    table = Table(["", "Claim", "This run", "Reference"], 2, [0.04, 0.6, 0.16, 0.16])
    for row in [] if mismatches is None else mismatches.to_dict("records"):
        result = claims[row["id"]]
        table.add(result.id, result.claim, result.ours, result.definition.format_value(row["reference"]))
    return table


def _count_kept_runs(provenance: Mapping[str, dict[str, Any]]) -> dict[str, Counter[str]]:
    """Return the number of runs by study, for each reason that was given to `noisework keep`."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for study, record in provenance.items():
        for kept in record.get("kept", ()):
            counts[kept["reason"]][study] += kept["runs"]
    return dict(counts)


def summarise_provenance(provenance: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """Return the values that templates read as `overall`."""
    records = provenance.values()
    seeds = [record["settings"]["seeds"] for record in records if "seeds" in record["settings"]]
    inputs = [entry for record in records for entry in record["data"]]
    input_names = {entry["name"] for entry in inputs}
    return {
        "scales": list(dict.fromkeys(record["scale"] for record in records)),
        "data": list(dict.fromkeys(entry["name"] for entry in inputs if entry.get("train"))),
        "public_data": {
            name: source for name, (source, *samples) in _PUBLIC_DATASETS.items() if input_names & {name, *samples}
        },
        "kept": _count_kept_runs(provenance),
        "diverged": sum(record["diverged"] for record in records),
        "has_user_code": any("parameters" in record["settings"] for record in records),
        "fewest_seeds": min(seeds, default=None),
    }


def build_origins_table(provenance: Mapping[str, dict[str, Any]], get_name: Callable[[str], str]) -> Table:
    header = ["Study", "Commit", "Machine", "Versions", "Runs", "CPU min"]
    table = Table(header, 4, [0.14, 0.14, 0.19, 0.38, 0.05, 0.1])
    for study, record in provenance.items():
        text = ("; ".join(record[key]) for key in ("commits", "machines", "versions"))
        table.add(
            format_study_title(get_name(study)), *text, record["runs"], format_number(record["cpu_seconds"] / 60, ".1f")
        )
    return table


def build_checksums_table(provenance: Mapping[str, dict[str, Any]]) -> Table:
    table = Table(["Data", "Training", "Test", "SHA-256"], 4)
    for entry in {entry["sha256"]: entry for record in provenance.values() for entry in record["data"]}.values():
        sizes = (f"{entry[part]:,}" if entry.get(part) else BLANK for part in ("train", "test"))
        table.add(_LONG_COMMIT.sub(r"\1", entry["name"]), *sizes, entry["sha256"])
    return table

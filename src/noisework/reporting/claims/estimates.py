"""Each claim's estimate from a study's runs, as the tables `estimates` and `replicates`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from noisework.core.lazy_imports import pd
from noisework.reporting.claims.claim import Claim, describe_cells
from noisework.reporting.evidence import Evidence
from noisework.reporting.statistics import Estimate
from noisework.reporting.study_results import Results, Tags

ESTIMATES = "estimates"
REPLICATES = "replicates"
MAX_SEED_COUNT = 1000
_COLUMNS = ["id", "ours", "low", "high", "wide_low", "wide_high", "seeds", "seeds_needed"]
_COLUMNS += ["shorter", "longer", "trivial", "missing"]


def _project_seed_count(claim: Claim, evidence: Evidence, seed_count: int) -> float:
    """Return the seed count that would decide an inconclusive claim: inf if over MAX_SEED_COUNT, NaN if undefined."""
    if (
        evidence.projected is None
        or claim.check_estimate(evidence.estimate) is not None
        or np.isnan(evidence.estimate.low)
    ):
        return np.nan
    candidates = range(seed_count + 1, MAX_SEED_COUNT + 1)
    return next((count for count in candidates if claim.check_estimate(evidence.projected(count)) is not None), np.inf)


def _as_evidence(claim: Claim, estimate: Any) -> Evidence:
    if isinstance(estimate, Evidence):
        return estimate
    if np.shape(estimate) != (3,):
        raise ValueError(
            f"claim {claim.id}: estimate must return Evidence, or a value and the bounds of its 95% interval"
        )
    return Evidence(Estimate(*estimate), {})


def estimate_claim(claim: Claim, required_cells: Sequence[Tags], results: Results) -> dict[str, Any]:
    """Return a row of the estimates table, with only `missing` if a required cell has no usable run."""
    matches = [
        claim.find_cell(requested, [cell.tags for cell in results.select_cells(fixed=requested)])
        for requested in required_cells
    ]
    if absent := [requested for requested, tags in zip(required_cells, matches, strict=True) if tags is None]:
        return {"missing": describe_cells(absent)}
    cells = [results.get_cell(tags) for tags in matches if tags is not None]
    if diverged := [cell.tags for cell in cells if not cell.runs]:
        return {"missing": f"{describe_cells(diverged)} (every network diverged)"}
    estimate = claim.estimate(*cells)
    cell_seed_count = min(cell.seeds for cell in cells)
    if estimate is None:
        return {"seeds": cell_seed_count}
    evidence = _as_evidence(claim, estimate)
    value, low, high = evidence.estimate
    _, wide_low, wide_high = evidence.wide or Estimate(np.nan)
    seed_count = min(map(len, evidence.per_seed.values()), default=cell_seed_count)
    return {
        "ours": value,
        "low": low,
        "high": high,
        "wide_low": wide_low,
        "wide_high": wide_high,
        "seeds": seed_count,
        "seeds_needed": _project_seed_count(claim, evidence, seed_count),
        "per_seed": evidence.per_seed,
    }


def _iterate_replicates(row: dict[str, Any]) -> Iterator[tuple]:
    for condition, values in row.get("per_seed", {}).items():
        for seed, value in values.items():
            yield row["id"], condition, seed, value


def _estimate_with_comparisons(claim: Claim, results: Results) -> dict[str, Any]:
    """The `shorter` and `longer` cells are optional; the `trivial` cells are required if the claim names any."""
    row = estimate_claim(claim, claim.cells, results)
    compared = {"shorter": claim.shorter, "longer": claim.longer, "trivial": claim.trivial}
    others = {name: estimate_claim(claim, cells, results) for name, cells in compared.items() if cells}
    if claim.trivial and "ours" in row and "ours" not in others["trivial"]:
        return others["trivial"]
    return row | {name: other.get("ours", np.nan) for name, other in others.items()}


def build_claim_tables(claims: Iterable[Claim], results: Results) -> dict[str, pd.DataFrame]:
    """Return the tables of estimates and of per-seed values, by table name."""
    rows = [{"id": claim.id, **_estimate_with_comparisons(claim, results)} for claim in claims]
    replicates = [replicate for row in rows for replicate in _iterate_replicates(row)]
    return {
        ESTIMATES: pd.DataFrame(rows, columns=_COLUMNS),
        REPLICATES: pd.DataFrame(replicates, columns=["id", "condition", "seed", "value"]),
    }

"""Verdicts, from each claim's confidence interval and set-up."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from noisework.core.lazy_imports import pd
from noisework.reporting.claims.claim import Claim
from noisework.reporting.claims.estimates import MAX_SEED_COUNT
from noisework.reporting.setups import Departure, classify_setup, find_departures
from noisework.reporting.statistics import Estimate
from noisework.reporting.tables.table import BLANK

VERDICTS = ("supported", "contradicted", "inconclusive", "not tested", "not run", "no verdict")
VERDICT_LABELS = {verdict: verdict for verdict in VERDICTS} | {"not tested": "ran, but not decisive"}
_STRICTER_SETUP = "A set-up in which a trivial answer fails"
_PER_SEED_COLUMNS = ["condition", "seed", "value"]


@dataclass(frozen=True)
class ClaimResult:
    """A claim with its estimate and set-up, from which the verdict follows."""

    definition: Claim
    study: str
    estimate: Estimate | None = None
    departures: tuple[Departure, ...] = ()  # from the original's settings
    seeds: int | None = None  # the smallest count of seeds or splits among its cells; None unless all ran
    missing: str = ""  # the cells that did not run
    wide: Estimate | None = None  # its interval also allows for the sampling of test examples
    projected_seeds: float = np.nan  # the count that would decide it; inf if over MAX_SEED_COUNT
    shorter: float = np.nan  # the quantity after less training
    longer: float = np.nan  # the quantity after more training
    trivial: float = np.nan  # the quantity for a no-op method
    control_holds: bool = False
    failed_problems: tuple[str, ...] = ()  # those of its problems whose published numbers do not all replicate
    per_seed: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_PER_SEED_COLUMNS), compare=False)

    @property
    def id(self) -> str:
        return self.definition.id

    @property
    def claim(self) -> str:
        return self.definition.words

    @property
    def criterion(self) -> str:
        return self.definition.criterion

    @property
    def setup(self) -> str:
        if self.definition.extension or self.definition.original is None:
            return "extension"
        return classify_setup(self.departures)

    @property
    def is_tallied(self) -> bool:
        """Whether it is counted in the tally of published claims."""
        return self.setup not in ("extension", "demonstration")

    @property
    def holds(self) -> bool | None:
        """Whether the interval lies in the range, regardless of the set-up; None if inconclusive."""
        return self.definition.check_estimate(self.estimate) if self.estimate else None

    @property
    def trivial_passes(self) -> bool:
        """Whether the no-op method also meets the criterion."""
        return bool(self.definition.above < self.trivial < self.definition.below)

    @property
    def verdict(self) -> str:
        """Any set-up can support a claim, but a failure may be caused by a departure from the original settings."""
        if self.estimate is None and self.seeds is None:
            return "not run"
        if self.setup == "demonstration":
            return "no verdict"
        if self.estimate is None or self.holds is None:
            return "inconclusive"
        if self.holds:
            return "not tested" if self.trivial_passes else "supported"
        is_decisive = not self.departures or self._fails_at_any_length(self.estimate)
        return "contradicted" if is_decisive and not self.failed_problems else "not tested"

    @property
    def verdict_label(self) -> str:
        """The verdict as it is printed. claims.csv stores `verdict`."""
        return VERDICT_LABELS[self.verdict]

    def _fails_at_any_length(self, estimate: Estimate) -> bool:
        """Return whether only the training length departs, the control holds, and the shortfall never decreases."""
        only_shortened = all(departure.shortened for departure in self.departures)
        shorter, current, longer = map(self.definition.compute_shortfall, (self.shorter, estimate.value, self.longer))
        is_persistent = 0 <= shorter <= current and (np.isnan(self.longer) or current <= longer)
        return only_shortened and self.control_holds and is_persistent

    @property
    def seeds_needed(self) -> int | None:
        return int(self.projected_seeds) if np.isfinite(self.projected_seeds) else None

    @property
    def needs_original_settings(self) -> bool:
        """Whether the departures are what prevents a verdict."""
        fails = self.verdict == "not tested" and not self.holds
        return self.verdict == "no verdict" or (fails and bool(self.departures))

    @property
    def needs(self) -> str:
        """What would decide the claim; empty if it is decided."""
        if self.estimate is None:
            return f"Runs with {self.missing}" if self.missing else "Runs that give an estimate"
        if self.needs_original_settings:
            return "; ".join(
                f"{departure.setting} {departure.original} (here {departure.ours})" for departure in self.departures
            )
        if self.verdict == "not tested":
            return (
                _STRICTER_SETUP if self.holds else f"A replication of the numbers of {', '.join(self.failed_problems)}"
            )
        if self.verdict != "inconclusive":
            return ""
        return (
            f"{self._seed_requirement}; and to support it, {_STRICTER_SETUP.lower()}"
            if self.trivial_passes
            else self._seed_requirement
        )

    @property
    def _seed_requirement(self) -> str:
        if np.isinf(self.projected_seeds):
            return f"Over {MAX_SEED_COUNT:,} seeds: the estimate lies too near an end of the range"
        return f"About {self.seeds_needed} seeds" if self.seeds_needed else "More seeds or more test examples"

    @property
    def size(self) -> str:
        """Our effect size relative to the published one, which has no known standard error. Empty without both."""
        published = self.definition.published
        if published is None or self.estimate is None or np.isnan(self.estimate.low) or self.verdict == "no verdict":
            return ""
        no_effect = 1 if self.definition.unit == "ratio" else 0
        published, low, high = (value - no_effect for value in (published, self.estimate.low, self.estimate.high))
        if low <= published <= high:
            return "compatible"
        if low * published < 0 and high * published < 0:
            return "opposite"
        return "larger" if (low > published if published >= 0 else high < published) else "smaller"

    @property
    def ours(self) -> str:
        return self.definition.format_value(self.estimate.value if self.estimate else None)

    def _format_bounds(self, estimate: Estimate | None) -> str:
        if estimate is None or np.isnan(estimate.low):
            return BLANK
        low, high = (self.definition.format_value(bound, unit=False) for bound in estimate[1:])
        return f"{low} to {high}"

    @property
    def interval(self) -> str:
        return self._format_bounds(self.estimate)

    @property
    def wide_interval(self) -> str:
        return self._format_bounds(self.wide)


def _parse_estimate_row(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return the ClaimResult fields in a row of the estimates table."""
    row = {column: value for column, value in row.items() if pd.notna(value)}
    seed_count = int(row["seeds"]) if "seeds" in row else None
    if not np.isfinite(row.get("ours", np.nan)):
        return {"missing": row.get("missing", ""), "seeds": seed_count}
    return {
        "estimate": Estimate(row["ours"], row.get("low", np.nan), row.get("high", np.nan)),
        "wide": Estimate(row["ours"], row["wide_low"], row["wide_high"]) if "wide_low" in row else None,
        "seeds": seed_count,
        "projected_seeds": row.get("seeds_needed", np.nan),
        "shorter": row.get("shorter", np.nan),
        "longer": row.get("longer", np.nan),
        "trivial": row.get("trivial", np.nan),
    }


def evaluate_claims(
    study: str,
    claims: Iterable[Claim],
    estimates: pd.DataFrame,
    settings: Mapping[str, Any],
    replicates: pd.DataFrame | None = None,
    failed_problems: Collection[str] = (),
) -> Iterator[ClaimResult]:
    """Yield each claim's result from the saved `estimates` and `replicates`, and the study's `settings`."""
    rows = {str(row["id"]): {str(key): value for key, value in row.items()} for row in estimates.to_dict("records")}
    replicates = pd.DataFrame(replicates, columns=["id", *_PER_SEED_COLUMNS]).astype({"id": str, "condition": object})
    replicates = replicates.fillna({"condition": ""})
    results = [
        ClaimResult(
            claim,
            study,
            departures=find_departures(claim.original or {}, settings),
            failed_problems=tuple(problem for problem in claim.problems if problem in failed_problems),
            per_seed=replicates.loc[replicates["id"] == claim.id, _PER_SEED_COLUMNS],
            **_parse_estimate_row(rows.get(claim.id, {})),
        )
        for claim in claims
    ]
    supported = {result.id for result in results if result.verdict == "supported"}
    return (replace(result, control_holds=result.definition.control in supported) for result in results)


def _build_csv_row(result: ClaimResult) -> tuple:
    definition = (result.id, result.study, result.claim, result.definition.published)
    outcome = (result.verdict, result.setup, result.size, result.seeds)
    _, *wide = result.wide or Estimate(np.nan)
    return (*definition, *(result.estimate or Estimate(np.nan)), *outcome, *wide, result.seeds_needed)


def build_claims_csv(claims: Iterable[ClaimResult]) -> pd.DataFrame:
    columns = ["id", "study", "claim", "published", "ours", "low", "high", "verdict", "setup", "size", "seeds"]
    columns += ["wide_low", "wide_high", "seeds_needed"]
    return pd.DataFrame(map(_build_csv_row, claims), columns=columns)


def find_reference_mismatches(ours: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Return the claims whose confidence intervals in `ours` and `reference` do not overlap."""
    renamed = {"ours": "reference", "low": "reference_low", "high": "reference_high"}
    merged = ours.merge(reference[["study", "id", *renamed]].rename(columns=renamed), on=["study", "id"])
    is_disjoint = (merged["low"] > merged["reference_high"] + 1e-9) | (merged["high"] < merged["reference_low"] - 1e-9)
    return merged[is_disjoint].drop(columns="published")

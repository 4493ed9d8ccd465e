"""The dropproject study's claims, on fake runs."""

import numpy as np
import pytest

from noisework.reporting.claims.estimates import build_claim_tables
from noisework.reporting.study_results import Results
from tests.studies.dropproject.fake_runs import make_dropproject_run
from tests.studies.fake_results import EXPECTED, estimate_claims, estimate_with_changes, get_verdicts, plan_studies


@pytest.mark.parametrize(("noise_helps", "supported"), [(False, ""), (True, "D1 D2 D3 D4 D5 D6 D7 D8 D9 D10 D11")])
def test_trivial_baseline_fails_the_criteria_for_dropproject(noise_helps, supported):
    """Noise that changes nothing makes all the variants alike, which must not pass for their being equally good."""
    *_, all_tags = plan_studies()["dropproject"]
    entries = []
    for tags in (tags | {"seed": seed} for tags in all_tags if tags["seed"] == 0 for seed in range(6)):
        run = make_dropproject_run(tags if noise_helps else tags | {"variant": "standard", "batch_norm": False})
        entries.append((tags, run))
    verdicts = get_verdicts("dropproject", entries)
    assert [claim_id for claim_id, verdict in verdicts.items() if verdict == "supported"] == supported.split()


def test_equivalence_claims_use_the_standard_network_as_trivial_baseline():
    actual = estimate_claims("dropproject")["trivial"].dropna().to_dict()
    assert actual == pytest.approx({"D3": 0.05, "D4": 0.04, "D9": 0.047, "D10": 0.04, "D11": 70 - 25})


def test_dropprojects_claims_use_all_the_seeds_that_their_variants_share():
    actual = estimate_with_changes("dropproject", {"seeds": 3, "claim_seeds": 6})
    assert actual["seeds"].to_dict() == {
        **dict.fromkeys(["D1", "D2", "D3", "D5", "D6", "D11"], 6),
        **dict.fromkeys(["D4", "D7", "D8", "D9", "D10"], 3),
    }
    assert actual["ours"].to_dict() == pytest.approx({claim: EXPECTED[claim] for claim in actual.index})


@pytest.mark.parametrize(
    ("fitted_seeds", "expected_change", "has_interval"),
    [((0, 1, 2), 75, True), ((0,), 76 / 3, False), ((), np.nan, False)],
)
def test_runs_that_miss_the_target_accuracy_measure_no_difference(fitted_seeds, expected_change, has_interval):
    """Dropproject never reaches the target in 100 epochs; dropout reaches it at epoch 25 + seed in `fitted_seeds`."""
    study, settings, all_tags = plan_studies()["dropproject"]
    entries = [(tags, make_dropproject_run(tags)) for tags in all_tags if tags["seed"] < 3]
    for tags, run in entries:
        is_fitted = tags["variant"] == "dropout" and tags["seed"] in fitted_seeds
        run.arrays("results")["train_error"][: 24 + tags["seed"] if is_fitted else None] = 0.5
    actual = build_claim_tables(study.claims, Results(settings, entries))["estimates"].set_index("id").loc["D11"]
    assert actual["ours"] == pytest.approx(expected_change, nan_ok=True)
    assert np.isfinite(actual["low"]) == has_interval
    assert get_verdicts("dropproject", entries)["D11"] != "not run"

"""Verdicts and their wording, from a confidence interval and a set-up."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from noisework.config.schema import load_config
from noisework.reporting.claims.claim import Claim, Closest
from noisework.reporting.claims.verdicts import evaluate_claims, find_reference_mismatches
from noisework.reporting.render.prose import format_claim_sentence
from noisework.reporting.setups import epochs

ORIGINAL = {"recipe.epochs": epochs(100), "width": 800}


def make_claim(**fields):
    return Claim("X1", "A claim", **{"cells": [{}], "estimate": None, "unit": "nats", **fields})


def evaluate_claim(claim, estimate, settings=None):
    row = dict(zip(["ours", "low", "high"], estimate, strict=True))
    return next(evaluate_claims("study", [claim], pd.DataFrame([{"id": "X1", **row}]), settings or {}))


@pytest.mark.parametrize(
    ("bounds", "estimate", "verdict"),
    [
        ({"below": 0}, (-2, -3, -1), "supported"),
        ({"below": 0}, (-1, -3, 1), "inconclusive"),
        ({"below": 0}, (2, 1, 3), "contradicted"),
        ({"below": 0}, (-2, np.nan, np.nan), "inconclusive"),
        ({"above": -1, "below": 1}, (0, -0.5, 0.5), "supported"),
        ({"above": -1, "below": 1}, (0, -2, 2), "inconclusive"),
        ({"above": -1, "below": 1}, (-3, -4, -2), "contradicted"),
        ({"below": 0, "negligible": 1}, (0, -0.9, 0.9), "contradicted"),
        ({"above": 0, "negligible": 1}, (0.5, -0.1, 1.1), "inconclusive"),
        ({"above": 0, "negligible": 1}, (0.5, 0.1, 0.9), "supported"),
        ({"above": 0}, (np.nan, np.nan, np.nan), "not run"),
    ],
)
def test_verdicts_and_their_wording(bounds, estimate, verdict):
    actual = evaluate_claim(make_claim(**bounds), estimate)
    assert actual.verdict == verdict
    sentence = format_claim_sentence({"X1": actual}, "X1", "{supported|contradicted|inconclusive}")
    assert sentence.partition(" (X1: ")[0] == verdict.replace("not run", "")


def test_a_claim_whose_cells_ran_without_an_estimate_is_inconclusive():
    estimates = pd.DataFrame([{"id": "X1", "ours": np.nan, "seeds": 3}])
    (actual,) = evaluate_claims("study", [make_claim(below=0)], estimates, {})
    assert (actual.verdict, actual.needs) == ("inconclusive", "Runs that give an estimate")
    assert format_claim_sentence({"X1": actual}, "X1", "{Yes|No|Unclear}") == "Unclear (X1: no estimate)."


@pytest.mark.parametrize(
    ("estimate", "trivial", "verdict", "wording"),
    [
        ((0, -0.5, 0.5), 2, "supported", "alike"),
        ((0, -0.5, 0.5), 0.9, "not tested", "alike"),
        ((0, -2, 2), 0.9, "inconclusive", "unclear"),
        ((3, 2, 4), 0.9, "contradicted", "unlike"),
    ],
)
def test_passing_trivial_baseline_changes_only_a_supported_verdict(estimate, trivial, verdict, wording):
    actual = replace(evaluate_claim(make_claim(above=-1, below=1), estimate), trivial=trivial)
    assert actual.verdict == verdict
    assert format_claim_sentence({"X1": actual}, "X1", "{alike|unlike|unclear}").startswith(f"{wording} (X1: ")
    assert ("trivial answer" in actual.needs) == (verdict in ("not tested", "inconclusive"))


@pytest.mark.parametrize(
    ("settings", "setup", "on_failing"),
    [
        ({"recipe": {"epochs": 100}, "width": 800}, "faithful", "contradicted"),
        ({"recipe": {"epochs": 10}, "width": 800}, "shortened", "not tested"),
        ({"recipe": {"epochs": 10}, "width": 80}, "analogue", "not tested"),
        ({"recipe": {"epochs": 200}, "width": 800}, "analogue", "not tested"),
        ({"recipe": {"epochs": 100}}, "analogue", "not tested"),
    ],
)
def test_only_the_original_settings_contradict(settings, setup, on_failing):
    published = make_claim(below=0, original=ORIGINAL)
    failing = evaluate_claim(published, (2, 1, 3), settings)
    assert (failing.setup, failing.verdict) == (setup, on_failing)
    assert ("ran, but not decisive" in format_claim_sentence({"X1": failing}, "X1", "It {is|is not|may be}")) == (
        on_failing == "not tested"
    )
    assert evaluate_claim(published, (-2, -3, -1), settings).verdict == "supported"
    proposal = evaluate_claim(make_claim(below=0, original=ORIGINAL, extension=True), (2, 1, 3), settings)
    assert (proposal.setup, proposal.verdict) == ("extension", on_failing)


@pytest.mark.parametrize(
    ("width", "control", "shorter", "verdict"),
    [
        (800, -2, 1, "contradicted"),
        (800, -2, 3, "not tested"),  # more training helps it
        (800, -2, -1, "not tested"),
        (800, -2, np.nan, "not tested"),
        (800, 0, 1, "not tested"),
        (80, -2, 1, "not tested"),
    ],
)
def test_a_shortened_run_contradicts_only_with_a_control_and_a_persistent_failure(width, control, shorter, verdict):
    failing = make_claim(below=0, original=ORIGINAL, control="X2")
    claims = [failing, replace(failing, id="X2", control="")]
    columns = {"ours": [2, control], "low": [1, control - 1], "high": [3, control + 1]}
    estimates = pd.DataFrame({"id": ["X1", "X2"], **columns, "shorter": [shorter, np.nan]})
    assert (
        next(evaluate_claims("study", claims, estimates, {"recipe": {"epochs": 10}, "width": width})).verdict == verdict
    )


@pytest.mark.parametrize(("longer", "verdict"), [(2, "contradicted"), (1, "not tested"), (-1, "not tested")])
def test_a_failure_that_shrinks_in_a_longer_run_contradicts_nothing(longer, verdict):
    failing = make_claim(below=0, original=ORIGINAL, control="X2")
    claims = [failing, replace(failing, id="X2", control="")]
    columns = {"ours": [2, -2], "low": [1, -3], "high": [3, -1]}
    estimates = pd.DataFrame({"id": ["X1", "X2"], **columns, "shorter": 1, "longer": longer})
    assert (
        next(evaluate_claims("study", claims, estimates, {"recipe": {"epochs": 10}, "width": 800})).verdict == verdict
    )


@pytest.mark.parametrize(
    ("estimate", "size"),
    [
        ((-2, -3, -1), "compatible"),
        ((-4, -5, -3), "larger"),
        ((-1, -1.5, -0.5), "smaller"),
        ((1, -1, 3), "smaller"),
        ((2, 1, 3), "opposite"),
        ((-2, np.nan, np.nan), ""),
    ],
)
def test_effect_size_comparison_is_symmetric_in_sign(estimate, size):
    value, low, high = estimate
    assert evaluate_claim(make_claim(below=0, published=-2), estimate).size == size
    assert evaluate_claim(make_claim(above=0, published=2), (-value, -high, -low)).size == size
    assert evaluate_claim(make_claim(below=0), estimate).size == ""


@pytest.mark.parametrize(
    ("estimate", "size"), [((0.8, 0.7, 0.9), "smaller"), ((0.2, 0.1, 0.3), "larger"), ((1.2, 1.1, 1.3), "opposite")]
)
def test_a_ratio_nearer_to_one_is_a_smaller_effect(estimate, size):
    assert evaluate_claim(make_claim(below=1, published=0.5, unit="ratio"), estimate).size == size


def evaluate_setups(**overrides):
    config, actual = load_config(overrides), {}
    for name, study in config.known.items():
        settings = config.study_settings[name].model_dump(mode="json")
        actual |= {result.id: result for result in evaluate_claims(name, study.claims, pd.DataFrame(), settings)}
    return actual


@pytest.mark.parametrize("scale", ["smoke", "quick"])
def test_every_claim_has_departures_at_the_small_scales(scale):
    results = evaluate_setups(scale=scale).values()
    assert {result.id for result in results if not result.departures} == {"L15", "L16", "L17"}  # with no original


def test_the_set_up_follows_the_settings_and_not_the_name_of_the_scale():
    imagenet = {"resnet": {"name": "ImageNet"}}
    full = evaluate_setups(scale="paper", coadaptation=imagenet)
    departures = {
        (departure.setting, departure.original) for result in full.values() for departure in result.departures
    }
    unpublished = ("recipe.learning_rate", "model.depths", "problems.cifar.transition")
    assert departures == {(setting, "not published") for setting in unpublished}
    assert {full[name].setup for name in ("A1", "D1", "L9")} == {"analogue"}
    extensions = {name for name, result in full.items() if result.setup == "extension"}
    assert extensions == {"C14", "C15", "C20", "C24", "A5", "D8", "D9", "L10", "L11", "L15", "L16", "L17"}
    assert evaluate_setups(scale="paper", corruption={"recipe": {"epochs": 30}})["C1"].setup == "shortened"
    assert evaluate_setups(scale="paper", corruption={"data": {"train": 500}})["C6"].setup == "analogue"
    assert evaluate_setups(scale="paper", dropproject={"model": {"channels": [8, 16]}})["D1"].setup == "analogue"


def test_find_cell_returns_one_match_or_reports_the_ambiguity():
    planned = [{"kind": kind, "rate": rate} for kind in "ab" for rate in (0.1, 0.4, 0.8)]
    find_cell = make_claim(below=0).find_cell
    assert find_cell({"kind": "b", "rate": Closest(0.5)}, planned) == {"kind": "b", "rate": 0.4}
    assert find_cell({"kind": "b", "rate": 0.5}, planned) is None
    with pytest.raises(ValueError, match="3 cells have kind b; name the rate too"):
        find_cell({"kind": "b"}, planned)
    with pytest.raises(ValueError, match="no tag 'rat'; did you mean 'rate'"):
        find_cell({"kind": "b", "rat": 0.4}, planned)


def test_a_sentence_needs_a_claim_that_exists_and_three_wordings():
    claims = {"X1": evaluate_claim(make_claim(below=0), (-2, -3, -1))}
    with pytest.raises(ValueError, match="no study has a claim 'X11'; did you mean 'X1'"):
        format_claim_sentence(claims, "X11", "It {is|is not|may be}")
    with pytest.raises(ValueError, match="three wordings"):
        format_claim_sentence(claims, "X1", "It {is|is not}")


def test_only_disjoint_intervals_differ_from_the_reference():
    def make_claims(*lows, study="s"):
        columns = {"ours": lows, "low": lows, "high": np.add(lows, 1)}
        return pd.DataFrame({"id": list("abc"), "study": study, "published": 0, **columns})

    assert find_reference_mismatches(make_claims(0, 0, np.nan), make_claims(0.5, 2, 2))["id"].tolist() == ["b"]
    assert find_reference_mismatches(make_claims(0, 0, 0, study="mine"), make_claims(2, 2, 2)).empty

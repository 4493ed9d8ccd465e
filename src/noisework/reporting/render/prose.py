"""Template helpers that format results and settings as prose."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from noisework.core.suggestions import suggest_close_match
from noisework.reporting.claims.verdicts import VERDICT_LABELS, ClaimResult
from noisework.reporting.dataframes import find_nearest
from noisework.reporting.display_names import get_display_name, use_display_names
from noisework.reporting.render.document import ClaimLink
from noisework.reporting.statistics import Estimate
from noisework.reporting.tables.table import BLANK, format_number, format_percent

_WORDING_INDEX = {True: 0, False: 1, None: 2}  # by whether the claim holds
_CHOICES = re.compile(r"\{(.*?)\}")


def _get_claim(claims: Mapping[str, ClaimResult], claim_id: str) -> ClaimResult:
    if claim_id not in claims:
        raise ValueError(f"no study has a claim {claim_id!r}{suggest_close_match(claim_id, claims)}")
    return claims[claim_id]


def _format_interval(result: ClaimResult) -> str:
    return "no CI" if result.interval == BLANK else f"95% CI {result.interval}"


def format_claim_id(claims: Mapping[str, ClaimResult], claim_id: str) -> ClaimLink:
    return ClaimLink(_get_claim(claims, claim_id).id, claim_id)


def format_claim_estimate(claims: Mapping[str, ClaimResult], claim_id: str) -> ClaimLink:
    """Return text such as "−0.91 points (95% CI −0.96 to −0.85)", or a dash if the claim has no estimate."""
    result = _get_claim(claims, claim_id)
    return ClaimLink(f"{result.ours} ({_format_interval(result)})" if result.estimate else BLANK, claim_id)


def format_claim_sentence(claims: Mapping[str, ClaimResult], claim_id: str, sentence: str) -> str:
    """Resolve each `{supported|contradicted|inconclusive}` and append the estimate, if the claim has a verdict."""
    result = _get_claim(claims, claim_id)
    if any(choice.count("|") != 2 for choice in _CHOICES.findall(sentence)):
        raise ValueError(f"the sentence on {claim_id} needs three wordings: {{supported|contradicted|inconclusive}}")
    if result.verdict in ("not run", "no verdict"):
        return ""
    wording = _CHOICES.sub(lambda choice: choice[1].split("|")[_WORDING_INDEX[result.holds]], sentence)
    evidence = f"{result.id}: " + (f"{result.ours}, {_format_interval(result)}" if result.estimate else "no estimate")
    if result.verdict != "not tested":
        return f"{wording} ({evidence})."
    evidence += f"; {result.verdict_label}"
    if result.holds:
        return f"{wording} ({evidence}, since a trivial answer passes too)."
    if result.departures:
        return f"{wording} in this set-up ({evidence})."
    return f"{wording} here ({evidence}, since the published numbers do not all replicate)."


def join_words(items: Iterable[Any], conjunction: str = "and") -> str:
    words = list(map(str, items))
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_difference(estimate: Estimate) -> str:
    """Format a difference of two fractions in percentage points, with its confidence interval if it has one."""
    value, low, high = (format_number(fraction, "+.2f", 100) for fraction in estimate)
    return f"{value} points" + ("" if low == BLANK else f" (95% CI {low} to {high})")


def describe_data(data: Mapping[str, Any]) -> str:
    limits = [f"{data[part]:,} {word}" for part, word in (("train", "training"), ("test", "test")) if data[part]]
    details = [f"classes {join_words(data['classes'])}"] if data["classes"] else []
    details += [f"at most {join_words(limits)} examples"] if limits else []
    return get_display_name(data["name"]) + (f" ({'; '.join(details)})" if details else "")


def describe_model(model: Mapping[str, Any]) -> str:
    if model["architecture"] == "pyramid":
        return "two hidden layers sized by the pyramid rule"
    parts = [f"convolutional blocks of {join_words(model['channels'])} channels"] if model["channels"] else []
    if hidden := model["hidden"]:
        widths = hidden[0] if len(set(hidden)) == 1 else join_words(hidden)
        parts.append(
            f"{format_count(len(hidden), 'hidden layer')} of {widths} {get_display_name(model['activation'])} units"
        )
    prefix = f"{get_display_name(model['architecture'])}, with " if ":" in model["architecture"] else ""
    normalization = " (all batch-normalised)" if model["batch_norm"] else ""
    return prefix + (", then ".join(parts) or "no hidden layer") + normalization


def describe_recipe(recipe: Mapping[str, Any]) -> str:
    optimiser = {"adamw": "AdamW", "sgd": "SGD"}.get(recipe["optimiser"]) or get_display_name(recipe["optimiser"])
    momentum = 0.9 if recipe["momentum"] is None else recipe["momentum"]
    if recipe["optimiser"] == "sgd" and (momentum or recipe["final_momentum"]):
        optimiser += f" with momentum {momentum:g}"
    if recipe["final_momentum"] is not None:
        optimiser += f" rising to {recipe['final_momentum']:g}"
    rate = {
        "constant": "a learning rate of {learning_rate:g}",
        "cosine": "a rate that decays from {learning_rate:g} to 0 on a cosine schedule",
        "one_cycle": "a one-cycle rate that peaks at {learning_rate:g}",
        "exponential": "a rate of {learning_rate:g} times {decay:g} each epoch",
        "steps": "a rate that falls in steps from {learning_rate:g}",
    }[recipe["schedule"]].format(**recipe)
    if max_norm := recipe.get("max_gradient_norm"):
        rate += f", with gradients clipped to a norm of {max_norm:g}"
    loss = f", under the loss {get_display_name(recipe['loss'])}" if ":" in recipe.get("loss", "") else ""
    return f"{format_count(recipe['epochs'], 'epoch')} of {optimiser}, in batches of {recipe['batch']}, at {rate}{loss}"


def format_verdict_counts(verdicts: Mapping[str, int]) -> str:
    labels = {verdict: label.replace(",", "") for verdict, label in VERDICT_LABELS.items()}  # commas separate the items
    return join_words(f"{verdicts[verdict]} {label}" for verdict, label in labels.items() if verdicts.get(verdict))


def make_template_helpers(names: Mapping[str, str]) -> dict[str, Callable[..., Any]]:
    """Return the helpers by their template names. `names` maps the studies' keys to display names."""
    with_names = use_display_names(names, {})
    return {
        "name": with_names(get_display_name),
        "names": with_names(lambda keys: join_words(map(get_display_name, keys))),
        "listing": join_words,
        "nearest": find_nearest,
        "count": format_count,
        "tally": format_verdict_counts,
        "number": format_number,
        "percent": lambda value, digits=2: f"{format_percent(value, digits)}%",
        "difference": format_difference,
        "describe_data": describe_data,
        "describe_model": describe_model,
        "describe_recipe": describe_recipe,
    }

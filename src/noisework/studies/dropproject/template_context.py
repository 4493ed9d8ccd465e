"""The values that the section's template prints, besides the claims."""

from typing import Any

from noisework.reporting.study_data import StudyData
from noisework.studies.dropproject.effects import estimate_effects


def build_facts(data: StudyData) -> dict[str, Any]:
    standard = data("runs", variant="standard", batch_norm=False, diverged=0)
    runs = data("runs", diverged=0)
    return {
        "baseline_error": standard["error"].mean() if len(standard) else None,
        "effects": estimate_effects(data),
        "earliest_chosen_epoch": int(runs["chosen_epoch"].min()) if len(runs) else 0,
        "missed_target_count": int(runs["epochs_to_target"].isna().sum()) if len(runs) else 0,
        "run_count": len(runs),
    }

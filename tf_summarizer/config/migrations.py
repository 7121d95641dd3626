"""Reading what earlier releases stored.

Runs, exports and `.keras` files each record their format version. A step turns one version's JSON into the
next's, in place. It is given whichever of the config's sections, and of a run's `notes`, were stored.
"""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from tf_summarizer.errors import InputError
from tf_summarizer.runtime.privacy import without_passwords

FORMAT_VERSION = 2
# Weights that a checkpoint may hold and no model has now, by the start of their names.
RETIRED_WEIGHTS = ("decoder.editor.",)


class NewerFormat(InputError):
    """A later release wrote it."""


def _from_1(stored: dict[str, Any]) -> None:
    if "wrapped" in stored:  # the facts of a Meta run
        stored["model"] = stored.pop("wrapped")
    model, decode = stored.get("model", {}), stored.get("decode", {})
    decode.pop("mend_joins", None)
    decode.pop("flag_unsupported", None)
    model.pop("contrastive_weight", None)
    if model.pop("refine_method", None) == "edits":
        decode["refine_margin"] = 1.0  # it gives its draft
    if address := stored.get("train", {}).get("mlflow_uri"):
        stored["train"]["mlflow_uri"] = without_passwords(address)
    if data := stored.get("data", {}):
        data.setdefault("long_documents", "truncate")
        data["request_column"] = []
    if "identity" in stored:  # a run
        notes = stored["notes"] = stored.get("notes") or {}
        # Scores are computed differently now, so a run that goes on scores its best checkpoints again.
        notes |= {"ranked_with": None, "drops_repeats": False}
        defaults = ["data.request_column"] + ["data.long_documents"] * (data["long_documents"] == "truncate")
        notes["chosen"] = notes.get("chosen", {}) | dict.fromkeys(defaults, "as when the run began")


_STEPS: dict[int, Callable[[dict[str, Any]], None]] = {1: _from_1}


def migrated(stored: Mapping[str, Any], label: object) -> dict[str, Any]:
    """`stored` as this release would have written it. `label` names it in a refusal."""
    version, current = stored.get("format_version", 1), copy.deepcopy(dict(stored))
    if version not in (*_STEPS, FORMAT_VERSION):
        raise NewerFormat(
            f"{label} has format {version}, and this version reads up to format {FORMAT_VERSION}. "
            "Upgrade tf_summarizer."
        )
    for step in range(version, FORMAT_VERSION):
        _STEPS[step](current)
    return current | {"format_version": FORMAT_VERSION}

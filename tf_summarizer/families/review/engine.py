"""Writing reviews, and saying which of their users and items training never saw."""

import dataclasses
from collections.abc import Sequence

from tf_summarizer.config import Decode
from tf_summarizer.data.prompts import Prompt
from tf_summarizer.families.review.spec import SIDES
from tf_summarizer.inference.engine import Draft
from tf_summarizer.inference.tensorflow_engine import TensorFlowEngine
from tf_summarizer.results import OnProgress


class ReviewEngine(TensorFlowEngine):
    def draft(self, prompts: Sequence[Prompt], decode: Decode, on_progress: OnProgress) -> list[list[Draft]]:
        drafts = []
        for prompt, (draft,) in zip(prompts, super().draft(prompts, decode, on_progress), strict=True):
            unknown = [side for side, row in zip(SIDES, prompt.ids, strict=True) if row < 0]
            drafts.append([dataclasses.replace(draft, details={"unknown": unknown or None})])
        return drafts

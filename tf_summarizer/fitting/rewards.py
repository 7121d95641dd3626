"""What a policy gradient raises."""

from collections.abc import Callable, Iterable

import numpy as np

from tf_summarizer.errors import InputError
from tf_summarizer.evaluation.bertscore import BertScorer
from tf_summarizer.evaluation.rouge import rouge
from tf_summarizer.objectives.self_critical import Reward


def text_reward(
    name: str,
    decode: Callable[[Iterable[int]], str],
    scorer: BertScorer | None,
    language: str,
) -> Reward:
    """A reward that scores decoded text as validation does. `rouge` is the mean of ROUGE-1, 2 and L."""

    def reward(texts: np.ndarray, targets: np.ndarray) -> np.ndarray:
        candidates, references = [decode(ids) for ids in texts], [[decode(ids)] for ids in targets]
        if name != "bertscore":
            names = ("rouge1", "rouge2", "rougeL") if name == "rouge" else (name,)
            rows = [rouge(*pair, language) for pair in zip(candidates, references, strict=True)]
            return np.array([[row[each] for each in names] for row in rows]).mean(1) / 100
        if scorer is None:
            raise InputError("model.reward is bertscore, which is off or unfit. Set monitor.bertscore_model.")
        return np.array(scorer.score(candidates, references, lambda _: None, allow_idf=False)) / 100

    return reward

"""A decoder's loss: its likelihood, and the policy gradient where a family's options give that weight."""

import dataclasses
import functools
from typing import cast

import numpy as np
import tensorflow as tf

from tf_summarizer.config.summarizers import Rewarded
from tf_summarizer.data.batching import overlapped
from tf_summarizer.decoding.rules import Settings
from tf_summarizer.decoding.searcher import Searcher
from tf_summarizer.families.task import Task
from tf_summarizer.objectives.likelihood import Likelihood
from tf_summarizer.objectives.outputs import Objective
from tf_summarizer.objectives.self_critical import Proposal, Reward, SelfCritical, with_limit_penalty
from tf_summarizer.runtime.hardware import unscaled_dtype
from tf_summarizer.runtime.placement import has_gpu


def _longest_sample(task: Task) -> int:
    return min(task.config.decode.max_length or 0, task.target_length - 1)


def searched_texts(task: Task, searcher: Searcher, rows: dict[str, np.ndarray]) -> list[tf.Tensor]:
    """The texts [B, L] to reward, from the one search, with no rules to help."""
    source, options = rows["source"], task.options
    greedy = Settings(_longest_sample(task), precision=unscaled_dtype(task.config.train.precision).name)
    sampling = dataclasses.replace(greedy, temperature=options.policy_temperature)

    def texts(settings: Settings) -> tf.Tensor:
        return searcher.traced(settings)(source, (source >= 0).sum(1, dtype=np.int32), rows["seed"]).tokens

    if (count := options.policy_samples) > 1:
        return tf.unstack(texts(dataclasses.replace(sampling, drafts=count, seed=None)), count, 1)
    return [tokens for _, tokens in overlapped(texts, [sampling, greedy], 1 if has_gpu() else 2)]


def decoder_objectives(
    task: Task, training: bool, propose: Searcher | Proposal, output: str = "decoder", prefix: str = ""
) -> list[Objective]:
    """`output` names one of `forward`'s, and `prefix` goes before the names of its terms."""
    options, train = task.options, task.config.train
    if not (training and isinstance(options, Rewarded) and options.policy_weight):
        return [Likelihood(train.label_smoothing, 1.0, output, prefix)]
    reward, weight = cast(Reward, task.reward), options.policy_weight
    if isinstance(propose, Searcher):  # only a search can run into the length limit
        propose = functools.partial(searched_texts, task, propose)
        reward = with_limit_penalty(reward, _longest_sample(task), options.policy_limit_penalty)
    sampling = (options.policy_samples, options.policy_temperature)
    return [
        Likelihood(train.label_smoothing, 1 - weight, output, prefix),
        SelfCritical(
            propose, reward, weight, train.batch_size, task.target_length, output, prefix, *sampling
        ),
    ]

import numpy as np
import pytest
import tensorflow as tf

import tf_summarizer as tfs
from tests import support, toy
from tf_summarizer.data.batching import MicroBatcher, pad
from tf_summarizer.runtime.context import Context

ROWS = [{"document": row["document"], "summary": "red green blue river"} for row in support.rows(16)]


def make(family, folders, files, *overrides):
    short = ("model.dropout=0", "data.max_target_length=7", "decode.max_length=5")
    return support.new_task(support.config(family, folders, files, *short, *overrides))


@pytest.mark.parametrize(
    ("family", "options", "rewards"),
    [
        (
            "seq2seq",
            (
                "model.pretrained=none",
                'model.size={"layers": 1, "width": 32, "feed_forward": 32, "vocabulary": 330}',
            ),
            ["reward"],
        ),
        ("draft_refine", ("model.refine_samples=4",), ["reward", "refine_reward"]),
        ("draft_refine", ("model.refine_samples=4", "model.policy_samples=2"), ["reward", "refine_reward"]),
    ],
)
def test_the_reward_rises_under_this_loss_alone(family, options, rewards, folders, files):
    trainer = toy.trainer(
        lambda task: task.encode(ROWS),
        100,
        lambda: make(family, folders, files, "model.policy_weight=1", "train.batch_size=16", *options),
        batch_size=16,
        learning_rate=0.003,  # at 0.01 the reward swings, and a processor's rounding decides where it ends
        schedule="constant",
    )
    steps = trainer.steps(100)
    for name in rewards:
        first, last = (np.mean([step[name] for step in part]) for part in (steps[:5], steps[-5:]))
        assert last > first + 0.1, name
    assert steps[0]["loss"] == pytest.approx(steps[0]["policy"] + steps[0].get("refine_policy", 0), abs=1e-6)


@pytest.mark.parametrize(("count", "temperature"), [(1, 1.0), (3, 0.5)])
def test_each_sample_is_weighted_by_its_own_advantage(count, temperature, folders, files):
    task = make(
        "seq2seq",
        folders,
        files,
        "model.policy_weight=0.25",
        f"model.policy_samples={count}",
        f"model.policy_temperature={temperature}",
        "model.reward=bertscore",
        f"monitor.bertscore_model={folders['bert']}",
    )
    examples = task.encode(support.rows(3))
    fields = MicroBatcher(3).collate(examples, [1, 2, 3], examples[0])["fields"]
    extra = task.host_inputs(fields)
    terms = task.losses(
        {name: tf.constant(values) for name, values in (fields | extra).items()}, Context(training=True)
    )
    expected = 0
    for example, samples, rewards in zip(examples, extra["samples"], extra["rewards"], strict=True):
        assert len(set(map(tuple, samples.T))) == count
        for number, padded in enumerate(samples.T):
            sample = padded[padded >= 0]
            logits = task.model({"source": example["source"][None], "target": sample[None, :-1]})[0]
            likelihood = (
                tf.nn.log_softmax(logits / temperature).numpy()[range(len(sample) - 1), sample[1:]].sum()
            )
            expected -= (rewards[number] - np.delete(rewards, number).mean()) * likelihood / count
    texts = [task.tokenizer.decode(ids) for ids in (sample, example["target"])]
    assert 100 * rewards[number] == pytest.approx(
        tfs.score(*texts, bertscore_model=folders["bert"])["bertscore"], abs=1e-3
    )
    assert float(terms["policy"].total) == pytest.approx(expected, rel=1e-4) and abs(expected) > 1e-3
    assert (terms["policy"].weight, terms["nll"].weight) == (0.25, 0.75)
    assert ("greedy_reward" in terms) == (count == 1)


@pytest.mark.slow
def test_the_update_does_not_depend_on_the_split(folders, files):
    # Unlike ROUGE, BERTScore seldom ties an untrained model's sample with its greedy text.
    options = (
        "model.policy_weight=0.5",
        "model.reward=bertscore",
        f"monitor.bertscore_model={folders['bert']}",
    )
    results = []
    for split in ({"batch_size": 6}, {"batch_size": 2, "gradient_accumulation_steps": 2, "replicas": 2}):
        trainer = toy.trainer(
            lambda task: task.encode(support.rows(6)),
            make=lambda: make("draft_refine", folders, files, *options),
            **split,
        )
        results.append(trainer.steps(1)[0])
    assert results[0] == pytest.approx(results[1], rel=1e-4)
    assert results[0]["policy"] and results[0]["refine_policy"]


def test_cold_samples_are_the_greedy_text_in_both_stages(folders, files):
    task = make("draft_refine", folders, files, "model.policy_weight=1", "model.policy_temperature=1e-6")
    examples = task.encode(support.rows(3))
    fields = MicroBatcher(3).collate(examples, [1, 2, 3], examples[0])["fields"]
    for objective in task.objectives(training=True)[1::2]:
        sampled, greedy = objective.propose(fields)
        np.testing.assert_array_equal(sampled, greedy)


@pytest.mark.parametrize(("language", "expected"), [("de", 1), ("en", 0)])
def test_the_reward_stems_in_the_datas_language(language, expected, folders, files):
    task = make("seq2seq", folders, files, "model.policy_weight=1", f"data.language={language}")
    text, target = (
        each["target"][None]
        for each in task.encode([ROWS[0] | {"summary": word} for word in ("river", "rivern")])
    )
    assert task.objectives(training=True)[1].reward(text, target) == [expected]


def test_only_a_draft_that_reaches_the_limit_is_penalized(folders, files):
    task = make("draft_refine", folders, files, "model.policy_weight=1", "model.policy_limit_penalty=0.25")
    rows = [ROWS[0] | {"summary": text} for text in ("red green blue", "red green blue river")]
    texts = pad([example["target"] for example in task.encode(rows)])
    assert (texts[:, 1:] >= 0).sum(1).tolist() == [4, 5]
    drafting, refining = task.objectives(training=True)[1::2]
    assert drafting.reward(texts, texts).tolist() == [1, 0.75]
    assert refining.reward(texts, texts).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("weight", "advice"), [(0, "decode.max_length=10 to the same"), (1, "model.policy_limit_penalty=0.1")]
)
def test_a_rewarded_model_that_never_stops_is_not_given_more_room(weight, advice, folders, files, capsys):
    task = make("seq2seq", folders, files, f"model.policy_weight={weight}", "decode.min_length=5")
    support.validate(task, files["validation"])
    assert advice in capsys.readouterr().err

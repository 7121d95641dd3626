import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tests.support import batch_of
from tf_summarizer.data.batching import pad
from tf_summarizer.data.cache import cached
from tf_summarizer.families.draft_refine.engine import masked_rewriting
from tf_summarizer.models.pointer import mix
from tf_summarizer.runtime.context import Context

CTX = Context()


@pytest.fixture(scope="module")
def make(folders, files):
    return lambda *overrides: support.new_task(support.config("draft_refine", folders, files, *overrides))


def totals(task, batch):
    return {name: float(term.total) for name, term in task.losses(task.prepare(batch, CTX), CTX).items()}


def refine_one(task, source, text, position):
    """The distribution at one position, the slow way: one document, one masked copy, no padding."""
    model = task.model
    reading = model.read(tf.constant(source[None]), CTX)
    hidden = np.where(np.arange(len(text)) == position, task.tokenizer.mask, text).astype(np.int32)
    decoded = model.refine(reading, tf.constant(hidden[None]), tf.constant([[position]]), CTX)
    return tf.nn.softmax(model.logits(reading, decoded, CTX))[0].numpy()


def test_copying_adds_attention_to_the_source_tokens():
    mixed = mix(
        tf.math.log([[0.1, 0.2, 0.3, 0.4]]),
        tf.constant([[0.25]]),
        tf.constant([[0.5, 0.3, 0.2, 0.0]]),
        tf.constant([[2, 1, 2, -1]]),
    )
    np.testing.assert_allclose(np.exp(mixed), [[0.025, 0.05 + 0.225, 0.075 + 0.525, 0.1]], rtol=1e-5)


@pytest.mark.parametrize(
    "options",
    [(), ("model.copy=false", "model.decoder_from_encoder=false", "model.decoder_layers=2")],
    ids=["copy", "plain"],
)
def test_batched_refine_loss_equals_one_masked_copy_at_a_time(make, options):
    task = make("model.refine_samples=none", *options)
    examples = task.encode(support.rows(3))
    expected = -sum(
        np.log(refine_one(task, example["source"], example["target"], position)[token])
        for example in examples
        for position, token in enumerate(example["target"])
        if position
    )
    assert totals(task, batch_of(examples))["refine_nll"] == pytest.approx(expected, rel=1e-4)


def test_sampled_refine_positions_estimate_the_full_loss_without_bias(make):
    task = make()
    examples = task.encode([*support.rows(3), {"document": "red", "summary": ""}])
    batch = tf.function(lambda batch: task.prepare(batch, CTX), autograph=False)(batch_of(examples * 2000))
    positions, weights = (
        batch[name].numpy().reshape(2000, 4, 2) for name in ("positions", "position_weights")
    )
    expected = 0
    for row, example in enumerate(examples):
        source, target = example["source"], example["target"]
        # No bias: every position's expected weight is 1.
        mean_weights = np.bincount(positions[:, row].ravel(), weights[:, row].ravel())[1 : len(target)] / 2000
        np.testing.assert_allclose(mean_weights, 1, atol=0.12)
        for position, weight in zip(positions[0, row], weights[0, row], strict=True):
            if position < len(target):
                expected -= weight * np.log(refine_one(task, source, target, position)[target[position]])
    assert totals(task, batch_of(examples))["refine_nll"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("options", [(), ("model.decoder_from_encoder=false", "model.decoder_layers=2")])
def test_cached_steps_equal_teacher_forcing(make, options):
    task = make(*options)
    batch = batch_of(task.encode([{**row, "summary": row["document"]} for row in support.rows(2)]))
    support.assert_steps_equal_teacher_forcing(
        task.model, batch["source"], batch["source"], batch["target"][:, :6]
    )


@pytest.mark.parametrize("margin", [0.0, 0.05])
def test_refining_rewrites_left_to_right_under_the_margin(make, margin):
    task = make()
    examples = task.encode(support.rows(3, seed=2))
    drafts = [example["target"] for example in task.encode(support.rows(3, seed=3))]
    expected = []
    for example, draft in zip(examples, drafts, strict=True):
        text = draft.copy()
        for position in range(1, len(text) - 1):
            probabilities = refine_one(task, example["source"], text, position)
            allowed = probabilities.copy()
            allowed[[*task.special_tokens.reserved, task.special_tokens.end]] = 0
            if allowed.max() - probabilities[text[position]] > margin:
                text[position] = allowed.argmax()
        expected.append(text)
    assert not np.array_equal(pad(expected), pad(drafts))
    refined = masked_rewriting(task.model, task.special_tokens)(
        pad([example["source"] for example in examples]), pad(drafts), margin
    )
    np.testing.assert_array_equal(refined, pad(expected))


def test_the_cached_encoder_output_gives_the_same_loss(make):
    task = make()
    examples = cached("draft and refine", lambda: task.encode(support.rows(10)))
    joined = [
        example | extra
        for example, extra in zip(examples, support.main_stage(task, examples).cached_fields(2), strict=True)
    ]
    assert totals(task, batch_of(joined)) == pytest.approx(totals(task, batch_of(examples[:])), rel=1e-5)
    assert support.main_stage(make("model.freeze_encoder=false"), examples).cached_fields(2) is None


def test_the_decoder_starts_from_the_encoder_and_only_an_unfrozen_encoder_trains(make):
    task = make()
    weights = {variable.name: variable.numpy() for variable in task.model.weights}
    np.testing.assert_array_equal(
        weights["decoder.blocks.0.up.kernel"], weights["encoder.blocks.0.up.kernel"]
    )
    assert set(support.main_stage(task).groups) == {"decoder"}
    assert set(support.main_stage(make("model.freeze_encoder=false")).groups) == {"encoder", "decoder"}


@pytest.mark.slow
def test_the_draft_search_compiles_under_xla(make):
    task, records = make(), support.rows(3)
    texts = [support.predict(task, records, max_length=6, xla=xla) for xla in (False, True)]
    assert texts[0] == texts[1]


def test_gradient_checkpointing_repeats_the_dropout_masks(make):
    task, found = make("model.freeze_encoder=false"), []
    batch = task.prepare(batch_of(task.encode(support.rows(3))), CTX)
    variables = [variable.value for variable in task.model.trainable_weights]
    for recompute in (False, True):
        with tf.GradientTape() as tape:
            terms = task.losses(batch, Context(True, seed=tf.constant([1, 2], tf.int64), recompute=recompute))
            loss = terms["nll"].total + terms["refine_nll"].total
        found.append(
            np.concatenate([np.ravel(tf.convert_to_tensor(each)) for each in tape.gradient(loss, variables)])
        )
    assert float(terms["nll"].total) != pytest.approx(totals(task, batch)["nll"], rel=1e-4)
    np.testing.assert_allclose(*found, atol=1e-4)


def test_tied_words_give_the_logits_of_an_output_layer_that_copies_them(make):
    own, tied = (make(f"model.tie_words={value}") for value in ("false", "true"))
    batch = batch_of(own.encode(support.rows(2)))
    np.testing.assert_allclose(tied.model(batch), own.model(batch), atol=1e-6)
    names = [{variable.name for variable in task.model.weights} for task in (own, tied)]
    assert names[0] ^ names[1] == {"decoder.head.table"}

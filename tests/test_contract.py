"""What every family must do.

Each test traces graphs anew. So the quick tests train, load and run every family, and hold only
DraftRefine, and the CausalLM with its LoRA, to the rest.
"""

import functools
import shutil
import signal

import keras
import numpy as np
import pytest

import tf_summarizer as tfs
from tests import support, toy
from tests.processes import Training
from tf_summarizer.data.corpus import stream
from tf_summarizer.models import attention
from tf_summarizer.objectives import likelihood

FAMILIES = list(support.FAMILIES)
every_family = pytest.mark.parametrize("family", FAMILIES, scope="module")


def quick_for(*quick):
    cases = [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in FAMILIES]
    return pytest.mark.parametrize("family", cases, scope="module")


@pytest.fixture(scope="module")
def configure(family, folders, tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    files = {
        "train": support.write_rows(root / "train.jsonl", support.rows_for(family, 10)),
        "validation": support.write_rows(root / "validation.jsonl", support.rows_for(family, 5, seed=1)),
    }
    return functools.partial(support.config, family, folders, files)


@pytest.fixture(scope="module")
def two_updates(family, configure):
    """Statistics and weight changes from nine examples: a whole update of eight, then one left over."""
    records = list(stream(support.rows_for(family, 18 if family == "meta" else 9), configure()))
    for record, length in zip(records, (2, 3, 40, 60), strict=False):
        record["summary"] = " ".join((support.WORDS * 4)[:length])

    def examples(task):
        encoded = task.encode(records)
        assert len(support.main_stage(task, encoded).examples) == 9
        return encoded

    @functools.cache
    def run(dropout=0, **settings):
        config = configure(
            f"model.dropout={dropout}",
            "train.label_smoothing=0.1",
            *["model.inner_optimizer=sgd"] * (family == "meta"),
        )
        # A large epsilon keeps Adam from hiding a wrongly scaled gradient.
        settings = {"clip_norm": 0.1, "epsilon": 1e-2, "weight_decay": 0.1, "learning_rate": 0.1, **settings}
        trainer = toy.trainer(examples, make=lambda: support.new_task(config, records), **settings)
        before, statistics = trainer.weights(), trainer.steps(2)
        assert trainer.update.function.experimental_get_tracing_count() == 1
        return statistics, np.concatenate(
            [(after - before[name]).ravel() for name, after in trainer.weights().items()]
        )

    return run


def assert_same(first, second, tolerance=1e-5):
    for ours, theirs in zip(first[0], second[0], strict=True):
        assert ours == pytest.approx(theirs, rel=tolerance * 2)
    assert np.abs(first[1]).max() > 1e-2
    np.testing.assert_allclose(first[1], second[1], atol=tolerance)


@quick_for("draft_refine", "causal_lm")
def test_the_update_does_not_depend_on_accumulation_replicas_or_a_token_budget(two_updates):
    whole = two_updates(batch_size=8)
    assert all(step["gradient_norm"] > 0.1 for step in whole[0]), "clipping must be active"
    assert_same(
        whole, two_updates(batch_size=2, gradient_accumulation_steps=2, replicas=2, max_batch_tokens=60)
    )


@pytest.mark.slow
@every_family
def test_xla_with_gradient_checkpointing_gives_the_same_update(two_updates, monkeypatch):
    monkeypatch.setattr(attention, "_QUERIES_AT_ONCE", 14)  # several blocks, and a last one that is not full
    monkeypatch.setattr(likelihood, "_LOGITS_AT_ONCE", 30 * support.VOCABULARY)
    assert_same(two_updates(batch_size=8), two_updates(batch_size=8, xla=True, gradient_checkpointing=True))


@pytest.mark.slow
@every_family
def test_half_precision_is_close(family, two_updates):
    if family == "example":
        pytest.skip("Stock layers compute in their own dtype policy.")
    exact, trials = two_updates(batch_size=8), [{"batch_size": 8, "precision": "bfloat16"}]
    if family == "seq2seq":  # the rest of these is the trainer's work, and the same for all
        split = {"batch_size": 2, "gradient_accumulation_steps": 2, "replicas": 2}
        trials = [split | {"precision": precision} for precision in ("bfloat16", "float16")]
    for settings in trials:
        half = two_updates(**settings)
        assert half[0][0]["finite"]
        assert half[0][0]["loss"] != exact[0][0]["loss"]
        assert half[0][0]["loss"] == pytest.approx(exact[0][0]["loss"], rel=0.02)
        assert half[0][0]["gradient_norm"] == pytest.approx(exact[0][0]["gradient_norm"], rel=0.05)
        assert np.corrcoef(half[1], exact[1])[0, 1] > 0.98


@pytest.fixture(scope="module")
def finished(family, configure, tmp_path_factory):
    # After ten updates, a VAE may well find the empty text likeliest, and a language model blank lines.
    needs = {"vae": ["decode.min_length=2"], "causal_lm": ["decode.no_repeat_ngram_size=1"]}
    config = configure("train.max_steps=10", "monitor.keep_best=2", *needs.get(family, ()))
    return config, tfs.fit(config, tmp_path_factory.mktemp(family) / "run")


@quick_for("draft_refine")
def test_a_killed_run_ends_bit_identical(finished, tmp_path):
    config, whole = finished
    killed = Training(config, tmp_path / "run", ("kill", "update", 9))
    assert killed.wait() == -signal.SIGKILL, killed.output
    tfs.fit(config, tmp_path / "run")
    assert "from step 6" in (tmp_path / "run/train.log").read_text()
    assert support.differences(whole.path, tmp_path / "run") == []


def changed_at(folder):
    return {file: file.stat().st_mtime_ns for file in folder.rglob("*")}


@pytest.fixture(scope="module")
def run(finished, tmp_path_factory):
    """The finished run, loaded from another place."""
    moved = shutil.copytree(finished[1].path, tmp_path_factory.mktemp("moved") / "moved [1]")
    before, run = changed_at(moved), tfs.load_run(moved)
    assert changed_at(moved) == before
    return run


@every_family
def test_a_moved_run_reproduces_its_logged_score_and_is_not_written_to(family, finished, run):
    moved, before = run.path, changed_at(run.path)
    logged = max(support.metrics(moved, "validation"), key=lambda row: row["score"])
    assert run.step == logged["step"]
    assert isinstance(run.model, keras.Model)
    # Given a file, Meta scores it without adapting first.
    for data in (None,) if family == "meta" else (None, finished[0].data.validation):
        scores = run.evaluate(data).scores
        assert scores == {name: logged[name] for name in scores}
    assert any(row["summary"] for row in run.evaluate().rows)
    assert before == changed_at(moved)


@every_family
def test_results_keep_their_places_whatever_shares_the_batch(family, run):
    inputs = [{**row, "id": None} for row in support.rows_for(family, 4, seed=5)]
    long = " ".join(support.WORDS * 10)
    inputs[1:1] = (
        [{"user": "", "item": ""}, {"user": "new", "item": "i1"}] if family == "review" else ["", long]
    )
    together = run.summarize(inputs)
    assert [result.id for result in together] == ["1", "2", "3", "4", "5", "6"]
    assert (together[1].summary, together[1].stop_reason) == ("", "empty_document")
    assert [bool(result.unread_tokens or result.unknown) for result in together] == [False, False, True] + [
        False
    ] * 3
    assert [result.summary for result in together] == [run.summarize([each])[0].summary for each in inputs]


@every_family
def test_attention_is_a_distribution_over_the_source_or_is_refused(family, run):
    inputs = support.rows_for(family, 2)
    if family in ("causal_lm", "extractive", "vae", "dialog", "review", "example"):
        with pytest.raises(tfs.InputError, match="gives no attention"):
            run.summarize(inputs, attention=True)
        return
    for result in run.summarize(inputs, attention=True):
        assert len(result.attention) == (1 if result.draft is None else 2)
        for stage in result.attention.values():
            assert stage["weights"].shape == (len(stage["tokens"]), len(stage["source_tokens"]))
            np.testing.assert_allclose(stage["weights"].sum(1), 1, atol=1e-5)


@quick_for("draft_refine", "causal_lm")
def test_the_capacity_check_passes_at_a_sound_rate(family, configure):
    outcome = tfs.check_model_capacity(configure(f"train.learning_rate={2e-2 if family == 'meta' else 5e-3}"))
    assert outcome, str(outcome)
    assert outcome.loss < 0.1
    assert len(set(outcome.predictions)) == 4
    if family != "extractive":
        assert {text.strip() for text in outcome.predictions} <= {row["summary"] for row in support.rows(10)}


@quick_for()
def test_the_capacity_check_fails_at_a_useless_rate(configure, capsys):
    outcome = tfs.check_model_capacity(configure("train.learning_rate=1e-12"))
    assert not outcome
    assert "Raise train.learning_rate" in str(outcome)
    assert "stopped falling" in capsys.readouterr().err

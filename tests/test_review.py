import signal

import numpy as np
import pytest

import tf_summarizer as tfs
from tests import support
from tests.processes import Training
from tf_summarizer.data.corpus import stream
from tf_summarizer.families.review import spec
from tf_summarizer.runtime.context import Context

# A user always opens with one word, and an item always gets another.
ROWS = [
    {"user": f"u{user}", "item": f"i{item}", "text": f"{support.WORDS[user]} {support.WORDS[8 + item]}"}
    for user in range(4)
    for item in range(4)
]


@pytest.mark.parametrize("conditioning", ["attention", "gate", "aspect", "none", "gpt2"])
def test_cached_steps_equal_teacher_forcing(conditioning, folders, files):
    options = (
        ["model.size=none", f"model.pretrained={folders['gpt2']}"]
        if conditioning == "gpt2"
        else [f"model.conditioning={conditioning}"]
    )
    config = support.config("review", folders, files, *options)
    records = list(stream(ROWS[::5], config))
    task = support.new_task(config, records)
    batch = support.batch_of(task.encode(records))
    support.assert_steps_equal_teacher_forcing(
        task.model, batch["source"], batch["source"], batch["target"][:, :3]
    )
    assert (np.ptp(task.model(batch).numpy()[:, 0], axis=0).max() > 1e-5) == (conditioning != "none")


def test_both_stages_run_and_the_second_leaves_the_vectors_alone(folders, tmp_path):
    options = (
        "model.dropout=0",
        "model.vector_epochs=60",
        "model.vector_learning_rate=0.05",
        "train.batch_size=16",
        "train.learning_rate=1e-2",
    )
    schedule = (
        "train.epochs=150",
        "train.eval_every=50",
        "train.log_every=20",
        "monitor.keep_best=5",
        'monitor.weights={"perplexity": 1}',
    )
    run = tfs.fit(
        support.config("review", folders, {}, *options, *schedule), tmp_path, train=ROWS, validation=ROWS
    )
    training, validation = support.metrics(tmp_path, "train"), support.metrics(tmp_path, "validation")
    assert all((row["stage"] == 1) == (row["step"] <= 60) == ("bag_of_words" in row) for row in training)
    assert [row["step"] for row in validation] == [100, 150, 200, 210]
    assert validation[-1]["perplexity"] < 1.3 < 3 < validation[-1]["shuffled_perplexity"]
    earlier = tfs.load_run(tmp_path, 100).model
    np.testing.assert_equal(
        [each.numpy() for each in run.model.vectors.weights],
        [each.numpy() for each in earlier.vectors.weights],
    )
    assert [result.summary for result in run.summarize(ROWS)] == [row["text"] for row in ROWS]
    known, first, second = run.summarize([{"user": user, "item": "i2"} for user in ("u0", "new", "other")])
    assert (known.unknown, first.unknown) == (None, ["user"])
    assert first.summary == second.summary and first.summary.endswith(support.WORDS[10])


def test_autoencoders_give_each_id_the_mean_code_of_its_reviews(folders, tmp_path):
    rows = [row | {"text": row["text"] + " water" * (row["item"] == "i0")} for row in ROWS]
    options = ("model.vector_method=autoencoders", "model.dropout=0", "model.vector_epochs=100")
    schedule = ("train.batch_size=16", "train.learning_rate=1e-2", "train.epochs=150", "train.eval_every=250")
    config = support.config("review", folders, {}, *options, *schedule, "train.log_every=20")
    run = tfs.fit(config, tmp_path, train=rows, validation=rows)
    first, *_, last = (row["autoencoders"] for row in run.history() if "autoencoders" in row)
    assert last < first / 10
    (scores,) = support.metrics(tmp_path, "validation")
    assert scores["perplexity"] < 1.5 < 3 < scores["shuffled_perplexity"]
    vectors, examples = run.model.vectors, run.task.encode(list(stream(rows, config)))
    # One at a time, so with no padding: [user, item, side, size].
    codes = np.reshape(
        [vectors.autoencoders.codes(each["target"][None], Context()) for each in examples], (4, 4, 2, 8)
    )
    codes -= codes.mean((0, 1))
    np.testing.assert_allclose(vectors.users.table, codes[:, :, 0].mean(1), atol=1e-4)
    np.testing.assert_allclose(vectors.items.table, codes[:, :, 1].mean(0), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "unused"),
    [
        (
            ["latent_size=4", "injection=memory", "freeze_words=true"],
            ["latent_size", "injection", "freeze_words"],
        ),
        (["aspects=3"], ["aspects"]),
        (["aspects=3", "conditioning=aspect"], []),
        (["conditioning=none"], ["vector_size", "vector_epochs"]),
        (["size=none", "pretrained=GPT2", "conditioning=gate", "latent_size=4"], ["conditioning"]),
    ],
)
def test_keys_that_do_nothing_are_warned_of(options, unused, folders, files, monkeypatch):
    warned = []
    monkeypatch.setattr(spec.log, "warning", lambda _, name, reason: warned.append(name))
    overrides = [f"model.{each}".replace("GPT2", str(folders["gpt2"])) for each in options]
    config = support.config("review", folders, files, *overrides)
    records = list(stream(ROWS, config))
    own = spec.ReviewSpec(config.model)
    own.fitted_to_data(own.backbone(records), config, records, records)
    assert warned == unused


@pytest.mark.slow
@pytest.mark.parametrize("method", ["bag_of_words", "autoencoders"])
def test_a_run_killed_in_stage_one_ends_bit_identical(method, folders, tmp_path):
    files = {"train": support.write_rows(tmp_path / "rows.jsonl", ROWS)}
    options = (f"model.vector_method={method}", "train.max_steps=9", "train.save_every=2")
    config = support.config("review", folders, files, *options)
    killed = Training(config, tmp_path / "killed", ("kill", "update", 4))
    assert killed.wait() == -signal.SIGKILL, killed.output
    for name in ("killed", "whole"):
        tfs.fit(config, tmp_path / name)
    assert "from step 2" in (tmp_path / "killed/train.log").read_text()
    assert support.differences(tmp_path / "whole", tmp_path / "killed") == []

"""Settings that come from the data, and how they are kept."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_summarizer as tfs
from tests import support
from tf_summarizer.cli import init, tune
from tf_summarizer.cli.running import run_command
from tf_summarizer.config import Config, Decode, load_config
from tf_summarizer.config.overrides import override
from tf_summarizer.config.plain import flatten
from tf_summarizer.families.registry import spec_of
from tf_summarizer.fitting import tuning
from tf_summarizer.fitting.adapt import adaptation_config
from tf_summarizer.fitting.settings import as_stored, settle
from tf_summarizer.fitting.verdict import report_verdict
from tf_summarizer.inference.summarizer import Summarizer
from tf_summarizer.results import Result
from tf_summarizer.runtime.console import on_screen

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def chosen(folders):
    """The settings for these summaries, on a T5 that was published with settings for news."""
    base = load_config(None, [f"model.pretrained={folders['t5']}"])
    news = {"min_length": 30, "max_length": 200, "no_repeat_ngram_size": 3, "length_penalty": 2.0}
    pretrained = dataclasses.replace(spec_of(base.model).backbone(), generation=news)

    def run(summaries, *overrides, document="red river", steps=10):
        records = [{"document": document, "summary": summary} for summary in summaries]
        return settle(override(base, overrides), pretrained, records, steps)

    return run


def test_short_summaries_do_not_inherit_a_minimum_for_news(chosen):
    config, reasons = chosen(["red blue green stone"] * 5)
    assert (config.decode.min_length, config.decode.max_length, config.decode.length_penalty) == (3, 15, 1)
    assert (config.data.max_target_length, config.decode.no_repeat_ngram_size) == (16, 3)
    assert "at least 4 tokens" in reasons["decode.min_length"]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.lists(st.sampled_from(support.WORDS[:3]), min_size=1, max_size=60), min_size=1, max_size=9)
)
def test_the_chosen_rules_allow_every_summary_of_a_small_file(chosen, rows):
    decode = chosen([" ".join(words) for words in rows])[0].decode
    size = decode.no_repeat_ngram_size
    for words in rows:  # each word is one token
        assert decode.min_length <= len(words)
        assert len(words) < decode.max_length
        grams = [tuple(words[start : start + size]) for start in range(len(words) - size + 1)]
        assert not size or len(grams) == len(set(grams))


def test_names_that_the_summaries_repeat_may_be_repeated(chosen):
    name = "red green blue river"  # four tokens, as "#Person1#" is several
    summaries = [f"{name} {word} tiger {name}" for word in support.WORDS[8:]]
    assert chosen(summaries)[0].decode.no_repeat_ngram_size == 6
    longer = f"{name} {support.WORDS[8]} tiger {name} {support.WORDS[8]} tiger"  # repeats six
    assert chosen([summaries[0]] * 98 + [longer] * 2)[0].decode.no_repeat_ngram_size == 8


@pytest.mark.parametrize(
    ("rows", "phrase", "size", "share"),
    [
        (1, 7, 3, 99),  # too rare to matter
        (4, 5, 6, 99),  # a name: no short ban may misspell it
        (4, 7, 6, 96),  # 8 of 3,000 tokens are blocked
        (9, 7, 8, 99),  # 18 of them is too many
        (12, 6, 8, 99),  # few tokens, but too many summaries
    ],
)
def test_a_phrase_that_few_summaries_repeat_does_not_let_the_model_loop(chosen, rows, phrase, size, share):
    words = support.WORDS
    plain = [words[index] for turn in range(3) for at in range(5) for index in (at, 5 + (at + turn) % 5)]
    looping = [*plain[: 29 - phrase], words[10], *plain[:phrase]]  # 30 tokens, as `plain` has
    config, reasons = chosen([" ".join(looping)] * rows + [" ".join(plain)] * (100 - rows))
    assert config.decode.no_repeat_ngram_size == size
    assert reasons["decode.no_repeat_ngram_size"].startswith(f"{share}% ")


def test_titles_get_no_reward_for_length(chosen):
    titles, sentences = ([" ".join(support.WORDS[:length])] * 100 for length in (8, 9))
    assert chosen(titles)[0].decode.length_penalty == 0
    assert chosen(sentences)[0].decode.length_penalty == 1
    assert chosen(titles, "decode.length_penalty=1")[0].decode.length_penalty == 1


def test_a_users_value_wins_even_when_it_equals_the_old_default(chosen):
    own = [
        "train.epochs=3",
        "data.max_source_length=512",
        "data.max_target_length=128",
        "decode.min_length=7",
    ]
    config, reasons = chosen(["red"], *own)
    assert [f"{name}={flatten(config)[name]}" for name in (each.split("=")[0] for each in own)] == own
    assert not {each.split("=")[0] for each in own} & reasons.keys()


def test_the_chosen_maximum_leaves_room_for_a_users_minimum(chosen):
    assert chosen(["red"], "decode.min_length=40")[0].decode.max_length == 60
    assert chosen(["red"], "decode.min_length=40", "decode.max_length=9")[0].decode.max_length == 9


def test_the_source_length_follows_the_documents_up_to_the_models_limit(chosen):
    lengths = [chosen(["red"], document="red " * count)[0].data.max_source_length for count in (5, 100, 900)]
    assert lengths == [64, 208, 512]  # twice 101, rounded up to eights


def test_more_rows_get_more_updates_and_fewer_epochs(chosen):
    configs = {rows: chosen(["red"], steps=-(-rows // 8))[0].train for rows in (50, 400, 5000, 50_000)}
    assert [train.epochs for train in configs.values()] == [9, 3, 1, 1]
    assert [train.eval_every for train in configs.values()] == [None, None, None, 521]


def test_the_rate_suits_the_backbone(folders):
    configs = [load_config(None, [f"model.pretrained={folders[kind]}"]) for kind in ("t5", "bart")]
    records = support.rows(3)
    plans = [settle(each, spec_of(each.model).backbone(), records, 5)[0] for each in configs]
    assert [plan.train.learning_rate for plan in plans] == [5e-4, 5e-5]
    assert plans[1].data.max_source_length <= 80  # all the positions that this BART has


def test_a_resume_keeps_what_was_stored_unless_the_user_says_otherwise():
    stored = override(Config(), ["train.epochs=9", "decode.min_length=5", "decode.whole_sentences=true"])
    resumed = as_stored(Config(decode=Decode(beam_size=2)), stored, ["decode.whole_sentences"])
    assert (resumed.train.epochs, resumed.decode.min_length, resumed.decode.beam_size) == (9, 5, 2)
    assert resumed.decode.whole_sentences
    assert as_stored(override(Config(), ["train.epochs=3"]), stored, ["train.epochs"]).train.epochs == 3


def test_adapting_a_published_model_leaves_its_lengths_to_the_new_examples(folders):
    task = tfs.load_pretrained(folders["t5"], overrides=["decode.min_length=2"]).task
    decode = adaptation_config(task, task.config, "", (), None).decode
    assert (task.config.decode.max_length, decode.max_length, decode.min_length) == (20, None, 2)


# The search

START = Decode(beam_size=4, min_length=0, length_penalty=1.0)
REFERENCES = [10, 20, 30, 40, 50] * 20


def scripted(gain, seed=0, calls=None):
    """Scores with the same luck for each row, noise for each setting, and a true `gain`."""

    def trial(decode, count):
        if calls is not None:
            calls[decode] = count
        own = np.random.default_rng([seed, decode.beam_size, decode.min_length, int(decode.length_penalty)])
        return (np.arange(100) % 37 + own.normal(gain(decode), 5, 100))[:count].tolist(), [5] * count

    return trial


def test_the_search_takes_a_real_gain_and_only_among_the_keys_left_to_it():
    trial = scripted(lambda decode: 4 * (decode.min_length == 20) + 9 * (decode.beam_size == 1))
    decode, tried = tuning.search_decoding(START, trial, REFERENCES, ["min_length", "length_penalty"])
    assert decode == dataclasses.replace(START, min_length=20)
    assert list(tuning.reasons_for(tried)) == ["decode.min_length"]


def test_the_search_seldom_takes_noise():
    trials = [scripted(lambda _: 0, seed) for seed in range(15)]
    tried = [
        row for each in trials for row in tuning.search_decoding(START, each, REFERENCES, ["min_length"])[1]
    ]
    assert sum(row["gain"] > 0 for row in tried) >= 5 and sum(row["taken"] for row in tried) <= 3


@pytest.mark.parametrize("budget", [0, 120, 260])
def test_the_search_stays_within_its_budget(budget):
    calls = {}
    keys = ["min_length", "length_penalty"]
    tuning.search_decoding(START, scripted(lambda _: 0, calls=calls), REFERENCES, keys, budget)
    del calls[START]
    assert budget - 100 < sum(calls.values()) <= budget


def test_no_trial_starts_after_the_deadline():
    trial = scripted(lambda decode: 9 * decode.min_length)
    assert tuning.search_decoding(START, trial, REFERENCES, ["min_length"], deadline=-1) == (START, [])


@pytest.mark.parametrize(
    ("before", "after", "warning"),
    [("x", "a b c", None), ("a b c", "a b", "did not help"), ("x", "x", "first sentences score as well")],
)
def test_the_verdict_warns_when_training_was_not_worth_it(before, after, warning, capsys):
    records = tfs.read_records([("A start. Then comes the rest.", "a b c")] * 12)
    texts = ([Result(id="", summary=text, stop_reason="end")] * 12 for text in (before, after))
    with on_screen():
        report_verdict(records, *texts, None, Config())
    printed = capsys.readouterr().err
    assert "first sentences     40.00" in printed
    assert warning in printed if warning else "Warning" not in printed and "+100.0" in printed


@pytest.mark.parametrize("split", ["validation", "training"])
def test_a_doubtful_gain_names_the_rows_that_it_was_measured_on(split, capsys):
    records = tfs.read_records([("Some start. Then comes the rest.", "a b c")] * 2)
    texts = ([Result(id="", summary=text, stop_reason="end")] * 2 for text in ("a b", "a b c"))
    with on_screen():
        report_verdict(records, *texts, None, Config(), split=split)
    assert f"on 2 {split} rows, its gain could be noise" in capsys.readouterr().err


@pytest.mark.parametrize(("weight", "score", "helped"), [(0, "rouge1", False), (1, "rougeL", True)])
def test_the_verdict_judges_a_policy_gradient_by_its_reward(weight, score, helped, capsys):
    records = tfs.read_records([("Some start. Then comes the rest.", "a b c")] * 12)
    texts = ([Result(id="", summary=text, stop_reason="end")] * 12 for text in ("c b a", "a b"))
    with on_screen():
        report_verdict(records, *texts, None, load_config(None, [f"model.policy_weight={weight}"]))
    printed = capsys.readouterr().err
    assert f"lead in {score}" in printed and ("did not help" not in printed) == helped
    assert ("+46.7" if helped else "-20.0") in printed  # 80, less a third or the whole


# In a run


def stored(run):
    return json.loads((run / "config.json").read_text())


@pytest.fixture
def copy(trained, tmp_path):
    return Path(shutil.copytree(trained[1].path, tmp_path / "copy"))


def test_a_run_stores_its_reasons_and_ends_with_a_verdict(trained):
    log, notes = (trained[1].path / "train.log").read_text(), stored(trained[1].path)["notes"]
    assert "decode.min_length" in notes["chosen"] and "decode.beam_size" not in notes["chosen"]
    assert notes["chosen"]["decode.min_length"] in log
    assert log.index("Done at step") < log.index("before training") < log.rindex("after training")


def test_a_key_set_to_its_chosen_value_becomes_the_users(untraced, trained, copy):
    tfs.fit(override(trained[0], ["decode.length_penalty=1"]), copy)
    chosen = stored(copy)["notes"]["chosen"]
    assert "decode.length_penalty" not in chosen and "decode.min_length" in chosen


def test_a_change_of_decoding_on_resume_ranks_the_kept_checkpoints_again(untraced, trained, copy):
    saved = {row["step"]: row["score"] for row in support.metrics(copy, "validation")}
    run = tfs.fit(override(trained[0], ["decode.max_length=2"]), copy)
    monitor, rescored = run.config.monitor, stored(copy)["notes"]["rescored"]
    expected = {step: monitor.mix(tfs.load_run(copy, step).evaluate().scores) for step in (3, 6)}
    assert rescored == pytest.approx({str(step): score for step, score in expected.items()})
    assert expected != saved and run.config.decode.max_length == 2

    loser, edited = 9 - run.step, stored(copy)
    edited["notes"]["rescored"][str(loser)] = 101
    del edited["checksum"]
    (copy / "config.json").write_text(json.dumps(edited))
    assert tfs.load_run(copy).step == loser


def test_save_and_tune_keep_a_users_decoding_settings(untraced, trained, copy, tmp_path, capsys):
    saved = tfs.load_run(copy, overrides=["decode.min_length=3"]).save(tmp_path / "saved")
    assert tfs.load_run(saved).config.decode.min_length == 3 != stored(copy)["decode"]["min_length"]
    assert run_command(tune.main, [str(copy), "--set", "decode.whole_sentences=true"]) == 0
    assert capsys.readouterr().out == "decode.whole_sentences=true\n"
    assert tfs.fit(trained[0], copy).config.decode.whole_sentences


def test_the_search_after_training_resumes_and_tune_repeats_it(
    untraced, folders, files, tmp_path, monkeypatch
):
    """The model is scripted: it writes the reference only under a higher length penalty."""
    rows, asked = support.rows(24, seed=3), []
    answers = {row["document"]: row["summary"] for row in rows}

    def predict(summarizer, records, on_progress):
        decode = summarizer.config.decode
        asked.append((decode.length_penalty, len(records)))
        if asked[-1][0] == 2 and asked.count(asked[-1]) == 2 and not killed:
            killed.append(True)
            raise KeyboardInterrupt
        text = answers.get if decode.length_penalty == 2 else lambda _: "red"
        return [Result(id=each["id"], summary=text(each["document"]), stop_reason="end") for each in records]

    killed = []
    monkeypatch.setattr(Summarizer, "summarize", predict)
    monkeypatch.setattr(tuning, "training_budget", lambda *_, **__: 1000)
    config = support.config("seq2seq", folders, files, "train.max_steps=1", "decode.max_length=none")
    with pytest.raises(KeyboardInterrupt):
        tfs.fit(config, tmp_path, validation=rows)
    run = tfs.fit(config, tmp_path, validation=rows)
    assert (run.config.decode.length_penalty, run.config.decode.beam_size) == (2, 2)
    assert (
        asked.count((2, 12)) >= 3 and asked.count((1, 24)) == 2
    )  # before training, and at its one evaluation
    assert "gained" in stored(tmp_path)["notes"]["chosen"]["decode.length_penalty"]
    assert sorted(file.name for file in (tmp_path / "predictions").iterdir()) == [
        "before.jsonl",
        "step-1.jsonl",
    ]

    assert run.ready(min_length=40).config.decode.max_length == 60
    assert tfs.load_run(tmp_path, overrides=["decode.min_length=40"]).config.decode.max_length == 60

    run.tune(length_penalty=1.0)
    assert [row["key"] for row in run.tune() if row["taken"]] == ["decode.length_penalty"]
    assert tfs.load_run(tmp_path).config.decode.length_penalty == 2


# Shipped configs


def test_a_shipped_config_is_found_by_name_unless_a_file_has_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config("paper/presumm") == load_config(ROOT / "configs/paper/presumm.py")
    Path("draft_refine").write_text("from tf_summarizer.config import *\nconfig = Config()")
    assert load_config("draft_refine") == Config()
    with pytest.raises(tfs.InputError, match="Did you mean --config extractive"):
        load_config("extractiv")


def test_init_lists_and_writes_configs_and_overwrites_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run_command(init.main, []) == 0
    assert len(capsys.readouterr().out.splitlines()) == 1 + len(list(ROOT.glob("configs/**/*.py")))
    assert run_command(init.main, ["vae"]) == 0
    assert run_command(init.main, ["dialog"]) == 2
    assert (
        load_config("config.py") == load_config("vae")
        and "--config config.py" in Path("config.py").read_text()
    )

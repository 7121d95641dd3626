import json
import shutil

import numpy as np
import pytest
import sacrebleu

import tf_summarizer as tfs
from tests import support
from tf_summarizer.config import Config, Data, Decode, DraftRefine, Monitor, Size, Train
from tf_summarizer.evaluation.scoring import evaluate
from tf_summarizer.results import Result


def translated(text):
    return " ".join("".join(chr(ord(letter) + 975) for letter in word) for word in text.split())


def test_a_run_translates_between_two_learned_vocabularies(tmp_path):
    rows = [{"source": row["summary"], "target": translated(row["summary"])} for row in support.rows(12)]
    size = Size(layers=1, width=32, heads=2, feed_forward=48, positions=16, vocabulary=400)
    config = Config(
        model=DraftRefine(
            pretrained=None,
            size=size,
            translate=True,
            copy=False,
            decoder_layers=1,
            dropout=0,
            refine_samples=None,
        ),
        data=Data(max_source_length=16, max_target_length=16),
        train=Train(batch_size=12, max_steps=120, learning_rate=1e-2, eval_every=120),
        monitor=Monitor(weights={"bleu": 1}, bertscore_model=None),
        decode=Decode(no_repeat_ngram_size=0),
    )
    run = tfs.fit(config, tmp_path, train=rows, validation=rows)
    evaluation, task = run.evaluate(), run.task
    texts = [row["summary"] for row in evaluation.rows]
    assert (
        evaluation.scores["bleu"]
        == sacrebleu.corpus_bleu(texts, [[row["target"] for row in rows]]).score
        > 90
    )
    assert support.metrics(tmp_path, "validation")[-1]["score"] == evaluation.scores["bleu"]
    assert evaluation.baselines == {}
    assert [
        len(each.split([translated("river")])[0]) for each in (task.tokenizer, task.target_tokenizer)
    ] == [11, 1]


def test_a_translation_s_draft_has_its_own_bleu():
    target, draft = "Ein Junge sitzt auf den Schultern einer Frau.", "Ein Junge sitzt auf einer Frau."
    records = tfs.read_records([("A boy sits on a woman's shoulders.", target)])
    config = Config(model=DraftRefine(translate=True, copy=False))
    result = Result(id="", summary=target, draft=draft, stop_reason="end")
    scores = evaluate(records, [result], None, config).scores
    assert scores["draft_bleu"] == sacrebleu.corpus_bleu([draft], [[target]]).score < 50 < scores["bleu"]
    unrefined = Result(id="", summary=target, stop_reason="end")
    assert "draft_bleu" not in evaluate(records, [unrefined], None, config).scores


def test_two_published_encoders_refuse_copying_and_favour_the_target_language(folders, files, tmp_path):
    other = shutil.copytree(folders["bert"], tmp_path / "other")
    description = json.loads((other / "tokenizer.json").read_text())
    description["model"]["vocab"]["rouge"] = description["model"]["vocab"].pop("red")
    (other / "tokenizer.json").write_text(json.dumps(description))
    options = ("model.translate=true", f"model.target_pretrained={other}")
    with pytest.raises(tfs.InputError, match=r"different vocabularies. Set model.copy=false"):
        support.new_task(support.config("draft_refine", folders, files, *options))
    config = support.config("draft_refine", folders, files, *options, "model.copy=false")
    task = support.new_task(config, [{"document": "red", "summary": "rouge blue blue"}])
    bias = task.model.output_bias.numpy()
    assert task.target_tokenizer.pieces(np.flatnonzero(bias == 0)) == ["[SEP]", "rouge", "blue"]
    assert bias.min() == pytest.approx(np.log(3 / 125))
    assert set(support.main_stage(task).groups) == {"decoder"}

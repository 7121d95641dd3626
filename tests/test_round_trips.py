"""A model travels with how it is asked: through every way out and back in, it reads the same ids.

Each file also has columns with the usual names, so a model that forgot its own would read those in silence.
"""

import dataclasses
import functools
from pathlib import Path

import pytest
import tensorflow as tf
import uvicorn
from starlette.testclient import TestClient

import tf_summarizer as tfs
from tests import stand_ins, support
from tf_summarizer.cli import adapt, compare, evaluate, serve, summarize
from tf_summarizer.cli.running import run_command
from tf_summarizer.config import Data, Decode
from tf_summarizer.config.overrides import override
from tf_summarizer.inference.summarizer import Summarizer

ROWS = 4
COLUMNS = ['data.source_column=["topic", "wording"]', "data.target_column=gist"]
DECODE = ["beam_size=1", "min_length=3", "max_length=7", "no_repeat_ngram_size=0", "length_penalty=0.5"]
OWN = {
    "seq2seq": ["model.prefix=glass paper ", "model.lora_rank=2"],
    "causal_lm": ["model.prompt=glass {document} paper"],
    "draft_refine": ["model.cache_encoder=false", "decode.refine_margin=0"],
    "presumm": [],
    "meta": ["model.prefix=glass paper ", "model.adapter_size=none", "model.lora_rank=2"],
    "example": [],
    "vae": [],
    "dialog": ["decode.num_responses=2"],
    "review": [],
}
SUMMARIZERS = ("seq2seq", "causal_lm", "draft_refine", "presumm", "meta", "example")
PUBLISHED = ("seq2seq", "causal_lm", "meta")
STILL = ["train.learning_rate=1e-30", "train.max_steps=1"]  # so that the weights stay the same


def documents(seed):
    """The third is longer than the window."""
    made = [row["document"] for row in support.rows(ROWS + 8, seed)]
    return [*made[:2], "\n".join(made[ROWS:]), made[3]]


def rows(seed):
    return [
        {"topic": support.WORDS[number], "wording": own, "gist": own[:20], "wish": support.WORDS[8 + number]}
        | {
            "user": f"u{number}",
            "item": f"i{number}",
            "document": decoy,
            "summary": decoy[:20],
            "question": "night",
        }
        for number, (own, decoy) in enumerate(zip(documents(seed), documents(seed + 9), strict=True))
    ]


@dataclasses.dataclass
class Traveller:
    run: tfs.Run
    file: str
    plain: object  # a config that says nothing of how the model is asked
    stranger: str  # a model that reads the usual columns


def stand_in_for(family, patch):
    """The families with a latent measure their own outputs, and so need their real engines."""
    if family in SUMMARIZERS:
        stand_ins.install(patch)


@pytest.fixture(scope="module")
def travellers(folders, tmp_path_factory):
    return functools.cache(lambda family: trained_traveller(family, folders, tmp_path_factory.mktemp(family)))


def trained_traveller(family, folders, root):
    files = {
        name: support.write_rows(root / f"{name}.jsonl", rows(seed))
        for seed, name in enumerate(("train", "validation"))
    }
    columns = {"vae": ["data.source_column=gist"], "review": ["data.target_column=gist"], "dialog": COLUMNS}
    asked = [
        *columns.get(family, [*COLUMNS, "data.request_column=wish"]),
        *OWN[family],
        *(f"decode.{each}" for each in DECODE),
    ]
    config = support.config(
        family,
        folders,
        files,
        *asked,
        f"train.max_steps={4 if family == 'review' else 2}",  # the reviews have a first stage
        "train.learning_rate=0.4",
        "train.schedule=constant",
        "train.warmup_steps=0",
    )
    with pytest.MonkeyPatch.context() as patch:
        stand_in_for(family, patch)
        run = tfs.fit(config, root / "run")
    unasked = {name: None for name in ("prefix", "prompt") if hasattr(config.model, name)}
    plain = dataclasses.replace(
        config,
        model=dataclasses.replace(config.model, **unasked),
        data=Data(**files),
        # A key with a default is never unset, so `train.init_from` does not fill it in.
        decode=Decode(refine_margin=config.decode.refine_margin, num_responses=config.decode.num_responses),
    )
    return Traveller(run, files["validation"], override(plain, STILL), folders["t5"])


def command(module, *arguments):
    assert run_command(module.main, list(map(str, arguments))) == 0


def saved(own, place):
    command(summarize, own.run.save(place), own.file)


def written_to_a_file(own, place):
    command(summarize, own.run.path, own.file, "--out", place.with_suffix(".csv"))


def adapted(own, place, start=None):
    keys = (f"--set={each}" for each in STILL)
    command(adapt, start or own.run.path, "--data", own.plain.data.train, "--run-dir", place, *keys)
    command(summarize, place, own.file)


def trained_further(own, place, start=None):
    run = tfs.fit(override(own.plain, [f"train.init_from={start or own.run.path}"]), place)
    assert run.validation_records() == own.run.validation_records()
    run.summarize(Path(own.file))
    return run.path


def trained_further_twice(own, place):
    trained_further(own, place / "second", trained_further(own, place / "first"))


def trained_further_and_adapted(own, place):
    adapted(own, place / "second", trained_further(own, place / "first"))


def as_a_rival(own, place):
    command(
        evaluate,
        own.stranger,
        "--data",
        own.file,
        "--compare",
        own.run.path,
        "--set=monitor.bertscore_model=none",
    )


def compared(own, place):
    command(compare, own.stranger, own.run.path, "--data", own.file, "--set=monitor.bertscore_model=none")


def served(own, place):
    records = own.run.read(own.file)
    instances = [{name: each[name] for name in ("document", "request") if name in each} for each in records]

    def post(server, sockets):
        answer = TestClient(server.config.app).post("/v1/models/run:predict", json={"instances": instances})
        assert answer.status_code == 200, answer.text

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(uvicorn.Server, "run", post)
        command(serve, own.run.path, "--port", 0)


def export_unchecked(own, place, kind):
    """Its own check of the export would only do this test's work again."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tf_summarizer.runs.export_check.check_export", lambda *_: None)
        return own.run.export(place, kind)


def transformers(own, place):
    command(summarize, export_unchecked(own, place, "transformers"), own.file)


def peft(own, place):
    command(summarize, export_unchecked(own, place, "peft"), own.file)


def int8(own, place):
    command(summarize, export_unchecked(own, place, "ctranslate2"), own.file)


def trained_from_an_export(own, place):
    folder = export_unchecked(own, place / "export", "transformers")
    tfs.fit(override(own.plain, [f"model.pretrained={folder}"]), place / "run").summarize(Path(own.file))


def savedmodel(own, place):
    """Its ids never leave the graph, so only its text can be compared."""
    records, model = (
        own.run.read(own.file),
        tf.saved_model.load(str(export_unchecked(own, place, "savedmodel"))),
    )
    inputs = {"text": "document", "request": "request"}
    found = model.signatures["serving_default"](
        **{name: tf.constant([each[field] for each in records]) for name, field in inputs.items()}
    )
    return [text.decode() for text in found["summary"].numpy()]


EVERY = (
    saved,
    written_to_a_file,
    adapted,
    trained_further,
    trained_further_twice,
    trained_further_and_adapted,
)
WAYS = dict.fromkeys(EVERY, tuple(OWN)) | {
    served: [family for family in OWN if family != "review"],
    **dict.fromkeys((as_a_rival, compared), SUMMARIZERS),
    **dict.fromkeys((transformers, peft, int8, trained_from_an_export), PUBLISHED),
    savedmodel: ("seq2seq", "draft_refine", "presumm", "meta"),
}
REALLY_SEARCHED = (transformers, peft, savedmodel)  # a stand-in knows weights only by their bytes
OTHER_WEIGHTS = (int8, trained_from_an_export)
ALSO_QUICK = [
    ("seq2seq", peft),
    ("seq2seq", int8),
    ("seq2seq", trained_further_twice),
    ("draft_refine", adapted),
]


def cases():
    for family in OWN:
        for way in (way for way, families in WAYS.items() if family in families):
            # The families differ in their exports, and share most of the code of the other ways.
            is_quick = way is not savedmodel and (family == "causal_lm" or (family, way) in ALSO_QUICK)
            yield pytest.param(family, way, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(("family", "way"), list(cases()))
def test_a_model_is_asked_alike_after_every_way_out_and_back_in(
    family, way, travellers, tmp_path, monkeypatch
):
    traveller = travellers(family)
    if way not in REALLY_SEARCHED:
        stand_in_for(family, monkeypatch)
    ids, texts, write = [], [], Summarizer._generate

    def watched(summarizer, excerpts, *rest):
        results = write(summarizer, excerpts, *rest)
        ids.extend(
            each.ids.tolist() for each in summarizer.prompter.prompts([own.record for own in excerpts])
        )
        texts.extend(result.summary for result in results)
        return results

    monkeypatch.setattr(Summarizer, "_generate", watched)
    traveller.run.summarize(Path(traveller.file))
    our_ids, our_texts = ids[:], texts[:]
    del ids[:], texts[:]
    assert len(set(map(tuple, our_ids))) == ROWS and any(our_texts)

    outside = way(traveller, tmp_path / "there")
    if way is savedmodel:
        assert outside == our_texts
        return
    assert ids[-ROWS:] == our_ids
    assert way in OTHER_WEIGHTS or texts[-ROWS:] == our_texts

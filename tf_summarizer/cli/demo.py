"""The quick start: t5-small learns to say what approach a paper takes, from its abstract.

The data is ACLSum (Takeshita et al. 2024), which the `aclsum` package ships.
"""

import json
import logging
import shlex
import shutil
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from tf_summarizer.config import Config, Data, Decode, Monitor, Train
from tf_summarizer.config.overrides import override
from tf_summarizer.config.plain import flatten
from tf_summarizer.data.cache import cache_folder
from tf_summarizer.errors import InputError
from tf_summarizer.results import text_table
from tf_summarizer.system.storage import json_lines, write_whole

log = logging.getLogger("tf_summarizer")
_SCORES = ("rouge1", "rouge2", "rougeLsum", "bertscore")


def write_split(split: str, file: Path) -> str:
    try:
        from aclsum import ACLSum
    except ImportError as error:
        raise InputError("The demo's data is not installed. Run: pip install '.[demo]'") from error
    rows = [
        {
            "id": paper.id,
            "document": " ".join(paper.get_all_sentences(["abstract"])),
            "summary": paper.summaries["approach"],
        }
        for paper in ACLSum(split)
    ]
    write_whole(file, json_lines(rows))
    return str(file)


def config(overrides: Sequence[str]) -> Config:
    files = {
        split: write_split(split, cache_folder() / "aclsum" / f"{split}.jsonl") for split in ("train", "val")
    }
    demo = Config(
        data=Data(train=files["train"], validation=files["val"], max_target_length=64),
        train=Train(epochs=3, batch_size=8, learning_rate=5e-4, log_every=3, eval_every=1000),
        monitor=Monitor(weights={"bertscore": 0.5, "rouge": 0.5}),
        decode=Decode(min_length=0, max_length=64, length_penalty=1.0),
    )
    return override(demo, overrides)


def run(config: Config, run_dir: Path) -> None:
    from tf_summarizer.run import load_pretrained
    from tf_summarizer.workflows import fit

    task = fit.train(config, run_dir)
    if task is None:
        return
    from tf_summarizer.training.journal import read_metrics

    after = max((row for row in read_metrics(run_dir) if "score" in row), key=lambda row: row["score"])
    predictions = (run_dir / "predictions" / f"step-{after['step']}.jsonl").read_bytes().splitlines()
    log.info("Scoring the untrained model, with the same settings.")
    same = [
        f"{name}={value if isinstance(value, str) else json.dumps(value)}"
        for name, value in flatten(task.config).items()
        if name.startswith(("decode.", "monitor.", "data.max"))
    ]
    untrained = load_pretrained(str(config.model.pretrained), overrides=same)
    before = untrained.evaluate(run_dir / "assets" / "validation.jsonl")

    for old, new in zip(before.rows[:3], map(json.loads, predictions), strict=False):
        texts = {"reference": new["references"][0], "before": old["summary"], "after": new["summary"]}
        for label, text in texts.items():
            print(textwrap.fill(text, 100, initial_indent=f"{label:<11}", subsequent_indent=" " * 11))
        print()
    rows = {
        "first sentence": before.baselines["lead"],
        "before training": before.scores,
        "after training": after,
    }
    title, names = f"{len(predictions)} validation papers", [name for name in _SCORES if name in after]
    print(text_table([{title: label} | {name: row[name] for name in names} for label, row in rows.items()]))
    print(
        f"\nThe model is in {run_dir}. Next, with your own file of documents and summaries:\n"
        f"  {_command()} check_data mine.csv\n"
        f"  {_command()} train --set data.train=mine.csv --run-dir runs/mine\n"
        f"  {_command()} summarize runs/mine new.csv"
    )


def _command() -> str:
    """The way to call this installation, whose environment may not be activated."""
    script = Path(sys.executable).with_name("tf-summarizer")
    if shutil.which("tf-summarizer") == str(script):
        return script.name
    return shlex.quote(str(script)) if script.exists() else f"{shlex.quote(sys.executable)} -m tf_summarizer"

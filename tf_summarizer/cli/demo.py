"""The quick start: t5-small learns to say what approach a paper takes, from its abstract.

The data is ACLSum (Takeshita et al. 2024), which the `aclsum` package ships.
"""

import shlex
import shutil
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

from tf_summarizer.config import Config, Data, Decode, Monitor, Train
from tf_summarizer.config.overrides import override
from tf_summarizer.data.cache import cache_folder
from tf_summarizer.errors import InputError
from tf_summarizer.runtime.storage import json_lines, write_whole

_EXAMPLES = 3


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
        data=Data(
            train=files["train"], validation=files["val"], max_target_length=64, extend_vocabulary=False
        ),
        train=Train(epochs=3, log_every=3, eval_every=1000),
        monitor=Monitor(weights={"bertscore": 0.5, "rouge": 0.5}),
        decode=Decode(
            min_length=0,
            max_length=64,
            length_penalty=1.0,
            beam_size=4,
            beam_stop="full",
            no_repeat_ngram_size=3,
        ),
    )
    return override(demo, overrides)


def run(config: Config, run_dir: Path) -> None:
    from tf_summarizer.fitting import fit
    from tf_summarizer.fitting.run_directory import RunDirectory

    if not fit.train(config, run_dir):
        return
    from tf_summarizer.runs.api import load_run

    records = RunDirectory(run_dir).validation_records()[:_EXAMPLES]
    before = RunDirectory(run_dir).predictions("before") or []
    for index, result in enumerate(load_run(run_dir).summarize(records)):
        texts = {"reference": records[index]["summary"]} | (
            {"before": before[index].summary} if index < len(before) else {}
        )
        for label, text in (texts | {"after": result.summary}).items():
            print(textwrap.fill(text, 100, initial_indent=f"{label:<11}", subsequent_indent=" " * 11))
        print()
    print(
        f"The model is in {run_dir}. Next, with your own file of documents and summaries:\n"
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

"""A trained model at work: `python -m benchmarks.at_work JOB MODEL [FILE]`, where JOB is one of these.

int8    Export MODEL, and compare the export with it and with CTranslate2 used directly, on FILE.
load    Serve MODEL on loopback, and send it FILE's documents from one client and from sixteen.
kills   Summarize 30,000 generated rows twice: once whole, and once killed five times.
"""

import argparse
import http.client
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean, median
from urllib.parse import urlsplit

import psutil

import tf_summarizer as tfs
from benchmarks.defaults import rouge1
from tf_summarizer.evaluation.statistics import paired_test

_TURNS, _TIMED_DOCUMENTS = 3, 32


def _command(name: str, *arguments: object) -> list[str]:
    return [sys.executable, "-m", f"tf_summarizer.{name}", *map(str, arguments)]


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def int8(options: argparse.Namespace, scratch: Path) -> None:
    import ctranslate2

    run = (tfs.load_run if Path(options.model, "best").exists() else tfs.load_pretrained)(options.model)
    folder, records = run.export(scratch / "int8", "ctranslate2"), tfs.read_records(options.file)
    print(f"{sum(file.stat().st_size for file in folder.rglob('*')) / 1e6:.1f} MB")
    small, decode = tfs.load_pretrained(folder), run.config.decode
    ours, exact = (
        rouge1([each.summary for each in model.summarize(records)], records) for model in (small, run)
    )
    print(f"ROUGE-1 {fmean(ours):.2f} in int8, {fmean(exact):.2f} in float32", paired_test(ours, exact))

    timed, cores = records[:_TIMED_DOCUMENTS], len(psutil.Process().cpu_affinity())
    direct = ctranslate2.Translator(str(folder), inter_threads=cores, intra_threads=1)
    prompts = run.task.prompter.prompts([each.record for each in run.summarizer.choose_passages(timed)])
    rows = [run.task.tokenizer.pieces(prompt.ids) for prompt in prompts]
    settings = {
        name: getattr(decode, name) for name in ("beam_size", "length_penalty", "no_repeat_ngram_size")
    }
    settings |= {"min_decoding_length": decode.min_length, "max_decoding_length": decode.max_length}
    (one := scratch / "one.txt").write_text(records[0]["document"], "utf-8")
    contenders = {
        "ours": lambda: small.summarize(timed),
        "CTranslate2 directly": lambda: direct.translate_batch(rows, max_batch_size=16, **settings),
        "one from a cold start": lambda: subprocess.run(
            _command("summarize", folder, one), check=True, capture_output=True
        ),
    }
    turns = [[_seconds(work) for work in contenders.values()] for _ in range(_TURNS)]
    for name, own in zip(contenders, zip(*turns, strict=True), strict=True):
        print(f"{name}: {median(own):.2f} s ({min(own):.2f}-{max(own):.2f})")


def load(options: argparse.Namespace, _: Path) -> None:
    documents = [record["document"] for record in tfs.read_records(options.file)]
    command = _command("serve", options.model, "--port", 0, *(f"--set={each}" for each in options.set))
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        ThreadPoolExecutor(16) as pool,
    ):
        address = urlsplit(server.stdout.readline().strip())

        def ask(number: int) -> int:
            connection = http.client.HTTPConnection(address.hostname, address.port, timeout=600)
            connection.request(
                "POST", address.path, json.dumps({"instances": [documents[number % len(documents)]]})
            )
            answer = connection.getresponse()
            answer.read()
            connection.close()
            return answer.status

        part = options.requests // 5
        try:
            for clients, count, send in [(1, part // 5, map), *[(16, part, pool.map)] * 5]:
                started = time.perf_counter()
                errors = sum(status != 200 for status in send(ask, range(count)))
                rate, memory = (
                    count / (time.perf_counter() - started),
                    psutil.Process(server.pid).memory_info().rss,
                )
                print(
                    f"{clients} clients, {count} requests: {rate:.1f} a second,",
                    f"{errors} errors, {memory >> 20} MiB",
                    flush=True,
                )
        finally:
            server.terminate()


def kills(options: argparse.Namespace, scratch: Path) -> None:
    generator, count = random.Random(0), 30_000
    words = ["red", "green", "river", "stone", "cloud", "tiger", "north", "paper", "music", "night"]
    lines = (
        f"{row:07},{' '.join(generator.choices(words, k=generator.randint(3, 20)))}\n" for row in range(count)
    )
    (source := scratch / "rows.csv").write_text("ticket,text\n" + "".join(lines))
    whole, killed = (
        _command(
            "summarize",
            options.model,
            source,
            "--out",
            scratch / name,
            *(f"--set={each}" for each in options.set),
        )
        for name in ("whole.csv", "killed.csv")
    )
    subprocess.run(whole, check=True)
    journal = scratch / "killed.csv.partial/results.jsonl"
    for share in sorted(generator.uniform(0, 0.9) for _ in range(5)):
        with subprocess.Popen(killed) as process:
            while process.poll() is None and not (
                journal.exists() and journal.read_bytes().count(b"stop_reason") > share * count
            ):
                time.sleep(generator.uniform(0, 0.3))
            process.kill()
        print(f"Killed at about {share:.0%}, with exit code {process.returncode}", flush=True)
    subprocess.run(killed, check=True)
    if (scratch / "whole.csv").read_bytes() != (scratch / "killed.csv").read_bytes():
        sys.exit("The files differ.")
    print("The files are the same.")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (int8, load, kills)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=jobs)
    parser.add_argument("model")
    parser.add_argument("file", nargs="?")
    parser.add_argument("--set", action="append", default=[], help="for the server, or for summarize")
    parser.add_argument("--requests", type=int, default=5000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        jobs[arguments.job](arguments, Path(folder))

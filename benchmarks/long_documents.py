"""The ways of reading a long document, on ACLSum's papers; and the cost of a very long one.

With `--words 10000 100000 1000000`, the seconds for each million words stay level if the time is linear.
"""

import argparse
import itertools
import resource
import time
from statistics import fmean

from aclsum import ACLSum

import tf_summarizer as tfs
from tf_summarizer.cli.model_argument import ModelSource


def papers(split: str) -> list[dict]:
    """Each paper's abstract and whole body."""
    rows = []
    for paper in ACLSum(split):
        parse = paper.get_fulltext_parse()["pdf_parse"]
        paragraphs = [paragraph["text"] for paragraph in parse["abstract"] + parse["body_text"]]
        rows.append({"document": "\n".join(paragraphs), "summary": paper.summaries["approach"]})
    return rows


def cost(run: tfs.Run, mode: str, words: list[str], size: int) -> str:
    """Processor time for one document of `size` words: of all the work, and of choosing passages alone."""
    records = run.read([(" ".join(itertools.islice(itertools.cycle(words), size)), "")], need_target=False)
    summarizer, started = run.ready(long_documents=mode), time.process_time()
    (result,) = summarizer.summarize(records)
    seconds = {"in all": time.process_time() - started}
    if mode in ("select", "extract"):
        started = time.process_time()
        summarizer.choose_passages(records)
        seconds["choosing"] = time.process_time() - started
    times = ", ".join(
        f"{own:.1f} s {name} ({own * 1e6 / size:.0f} a million)" for name, own in seconds.items()
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return f"{mode}, {size:,} words: {times}, peak {peak} MiB, {result.unread_tokens} unread"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.long_documents", description=__doc__)
    parser.add_argument("model", help="a run, or a published model")
    parser.add_argument("--modes", nargs="+", default=["truncate", "select", "chunk", "extract"])
    parser.add_argument("--papers", type=int, default=50)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument(
        "--words", nargs="*", type=int, default=[], help="time one document of each size instead"
    )
    options = parser.parse_args()
    run, records = ModelSource(options.model, options.set).open("best"), papers("val")[: options.papers]
    words = " ".join(row["document"] for row in papers("test")).split()
    for mode in options.modes:
        run.summarize(" ".join(words[:1000]), long_documents=mode)
        for size in options.words:
            print(cost(run, mode, words, size), flush=True)
        if not options.words:
            started = time.perf_counter()
            results = run.summarize(records, long_documents=mode)
            seconds = time.perf_counter() - started
            scores = tfs.score([each.summary for each in results], [row["summary"] for row in records], None)
            rouge = " / ".join(f"{scores[name]:.1f}" for name in ("rouge1", "rouge2", "rougeLsum"))
            print(
                f"| {mode} | {rouge} | {fmean(each.unread_tokens for each in results):.0f} | {seconds:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

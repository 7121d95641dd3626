"""Write ACLSum's abstracts as three corpora, one for each aspect that its summaries state."""

import argparse
from pathlib import Path

from aclsum import ACLSum

from tf_summarizer.runtime.storage import json_lines, write_whole


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.aclsum_tasks", description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    papers = [paper for split in ("train", "val", "test") for paper in ACLSum(split)]
    abstracts = [" ".join(paper.get_all_sentences(["abstract"])) for paper in papers]
    for aspect in ("challenge", "approach", "outcome"):
        rows = [
            {"document": abstract, "summary": paper.summaries[aspect]}
            for abstract, paper in zip(abstracts, papers, strict=True)
        ]
        write_whole(folder / f"{aspect}.jsonl", json_lines(rows))


if __name__ == "__main__":
    main()

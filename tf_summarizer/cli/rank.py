"""Rank corpora by their likeness to your data, to choose which to meta-train on."""

import json
from collections.abc import Sequence

from tf_summarizer.cli.arguments import Parser
from tf_summarizer.config import load_config
from tf_summarizer.display.tables import text_table


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("rank", __doc__)
    parser.add_argument("target", metavar="TARGET", help="your documents; they need no summaries")
    parser.add_argument("corpora", metavar="CORPUS", nargs="+", help="the candidates")
    parser.add_argument("--json", action="store_true", help="print one JSON list")
    options = parser.parse_intermixed_args(arguments)
    data = load_config(None, options.set).data

    from tf_summarizer.evaluation.similarity import rank_corpora

    ranking = rank_corpora(
        options.target,
        options.corpora,
        source_column=data.source_column,
        encoding=data.encoding,
        language=data.language,
    )
    print(json.dumps(ranking, ensure_ascii=False) if options.json else text_table(ranking))
    return 0

"""Say what training would read, cut and skip."""

import json
from collections.abc import Sequence

from tf_summarizer.cli.arguments import Parser
from tf_summarizer.config import load_config

_MUCH_INVENTION = 0.2
_BASELINE_ROWS = 2000


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("check_data", __doc__)
    parser.add_argument(
        "files", metavar="FILE", nargs="*", help="training data, then data to check for overlap with it"
    )
    parser.add_argument(
        "--config", metavar="FILE", help="the config whose tokenizer, columns and limits apply"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_intermixed_args(arguments)
    config = load_config(options.config, options.set)
    sources = options.files or [source for source in (config.data.train, config.data.validation) if source]
    if not sources:
        parser.error("give a FILE, or a config with data.train")

    from tf_summarizer.data.corpus import Scan
    from tf_summarizer.fitting import data_check
    from tf_summarizer.fitting.settings import settle
    from tf_summarizer.fitting.warm_start import warm_start

    scans = [Scan(source, config, _BASELINE_ROWS) for source in sources]
    pretrained = warm_start(config, scans[0].sample(), ()).pretrained
    # With the limits that training would choose.
    config, _ = settle(config, pretrained, scans[0].sample())
    reports = []
    for source, scan in zip(sources, scans, strict=True):
        findings = data_check.inspect(
            scan, scan.records(), config, pretrained, None if scan is scans[0] else scans[0]
        )
        if config.model.summarizes:
            findings |= data_check.suitability(scan.sample(), config) | data_check.invention(
                scan.sample(), config
            )
            if (share := findings["summaries_with_new_figures"]) > _MUCH_INVENTION:
                findings["warnings"].append(
                    f"{share:.0%} of the summaries have a figure that their document lacks, and a model "
                    "would "
                    "learn to invent. Give it all that their writers saw, or take those figures out."
                )
        reports.append({"file": source} | findings)
    if options.json:
        print(json.dumps({"tokenizer": pretrained.label, "files": reports}, ensure_ascii=False))
        return 0
    print(f"Tokens are those of {pretrained.label}.")
    for report in reports:
        print(
            f"\n{report['file']}:",
            "\n".join(data_check.describe(report) + [f"  Warning: {text}" for text in report["warnings"]]),
        )
    return 0

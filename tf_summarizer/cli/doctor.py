"""List the versions and devices, and check that the devices compute the right thing."""

import dataclasses
import json
import os
from collections.abc import Sequence

from tf_summarizer.cli.arguments import Parser
from tf_summarizer.runtime.startup import start_tensorflow


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("doctor", __doc__, takes_settings=False)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    options = parser.parse_args(arguments)
    os.environ.pop("TF_CONFIG", None)  # it checks this machine alone
    start_tensorflow()
    from tf_summarizer.fitting import device_checks

    facts, outcomes = device_checks.facts(), []
    if not options.json:
        print(*(f"{name:<26}{value}" for name, value in facts.items()), "", sep="\n", flush=True)
    for outcome in device_checks.run_checks():
        outcomes.append(outcome)
        if not options.json:  # at once, since a bad driver can end the process
            print(f"{outcome.name:<26}{outcome.status:<9}{outcome.detail}", flush=True)
    failed = [outcome.name for outcome in outcomes if outcome.status == "failed"]
    verdict = f"FAILED: {', '.join(failed)}." if failed else f"Ready to train on {facts['devices']}."
    if options.json:
        checks = list(map(dataclasses.asdict, outcomes))
        print(json.dumps(facts | {"checks": checks, "passed": not failed, "verdict": verdict}))
    else:
        print(f"\nVerdict: {verdict}" + (" Paste all of this into a bug report." if failed else ""))
    return 1 if failed else 0

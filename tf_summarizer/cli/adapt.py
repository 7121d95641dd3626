"""Tune a model to a few examples, as a new run."""

from collections.abc import Sequence

from tf_summarizer.cli.arguments import Parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser("adapt", __doc__)
    parser.add_model()
    parser.add_argument("--data", metavar="FILE", required=True, help="a few documents and their summaries")
    parser.add_argument("--run-dir", metavar="DIR", required=True, help="where the new run is kept")
    options = parser.parse_args(arguments)

    from tf_summarizer.cli.model_argument import ModelSource

    # A wrong key is refused before the model loads. Those of `model` belong to the family that is adapted.
    ModelSource(options.model, [each for each in options.set if not each.startswith("model")])
    run = ModelSource(options.model).open(options.checkpoint)
    print(run.adapt(options.data, options.run_dir, overrides=options.set).path)
    return 0

"""Write a model that runs without this package."""

from collections.abc import Sequence

from tf_summarizer.cli.arguments import Parser


def main(arguments: Sequence[str] | None = None) -> int:
    from tf_summarizer.exporting.formats import FORMATS

    parser = Parser("export", __doc__)
    parser.add_model()
    parser.add_argument(
        "--format",
        choices=FORMATS,
        required=True,
        help="for TensorFlow Serving, for PyTorch, LoRA alone, or int8",
    )
    parser.add_argument("--out", metavar="DIR", required=True, help="the folder to write")
    options = parser.parse_args(arguments)

    from tf_summarizer.cli.model_argument import ModelSource

    print(
        ModelSource(options.model, options.set).open(options.checkpoint).export(options.out, options.format)
    )
    return 0

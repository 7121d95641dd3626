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
        help="for TensorFlow Serving, for PyTorch, LoRA alone, int8, or for llama.cpp",
    )
    parser.add_argument("--out", metavar="DIR", required=True, help="the folder to write")
    parser.add_argument("--bits", type=int, choices=(16, 8), help="of each weight, for gguf (default: 16)")
    options = parser.parse_args(arguments)

    from tf_summarizer.cli.model_argument import ModelSource

    print(
        ModelSource(options.model, options.set)
        .open(options.checkpoint)
        .export(options.out, options.format, bits=options.bits)
    )
    return 0

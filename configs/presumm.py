"""A small BERT under a new decoder, on a laptop.

tf-summarizer train --config presumm --set data.train=FILE

To start the encoder from an extractive run, add --set train.init_from=runs/extractive.
"""

from tf_summarizer.config import Config, Group, Monitor, PreSumm, Train

config = Config(
    # The published model does not copy, but it had a hundred times as many examples.
    model=PreSumm(pretrained="sentence-transformers/all-MiniLM-L6-v2", decoder_layers=2, copy=True),
    train=Train(
        batch_size=8,
        learning_rate=7e-4,
        label_smoothing=0.1,
        # The encoder waits longer and moves less, so that a raw decoder's gradients do not spoil it.
        groups={"encoder": Group(learning_rate=5e-5, warmup_steps=60), "decoder": Group(warmup_steps=20)},
    ),
    monitor=Monitor(weights={"bertscore": 0.5, "rouge": 0.5}, max_examples=64),
)

"""Write twelve drafts with a small encoder and choose the best, on a laptop.

tf-summarizer train --config draft_refine --set data.train=FILE

To rewrite the chosen draft with the decoder too, add --set model.refine=true. It is off because on small data
its loss made the drafts worse, and its rewriting did not make up for that.
"""

from tf_summarizer.config import Config, Decode, DraftRefine, Group, Monitor, Train

config = Config(
    # The decoder starts from the encoder's own layers, which matters on small data.
    model=DraftRefine(
        pretrained="sentence-transformers/all-MiniLM-L6-v2",
        decoder_layers=2,
        freeze_encoder=False,
        refine=False,
    ),
    train=Train(
        batch_size=8,
        learning_rate=7e-4,
        weight_decay=0.01,
        label_smoothing=0.1,
        # The encoder waits longer and moves less, so that a raw decoder's gradients do not spoil it.
        groups={"encoder": Group(learning_rate=1e-4, warmup_steps=60), "decoder": Group(warmup_steps=20)},
    ),
    monitor=Monitor(weights={"bertscore": 0.5, "rouge": 0.5}),
    decode=Decode(candidates=12),
)

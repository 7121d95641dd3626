"""Draft and refine with a small frozen encoder, on a laptop.

tf-summarizer train --config draft_refine --set data.train=FILE
"""

from tf_summarizer.config import Config, DraftRefine, Monitor, Train

config = Config(
    # The decoder starts from the encoder's own layers, which matters on small data.
    model=DraftRefine(pretrained="sentence-transformers/all-MiniLM-L6-v2", decoder_layers=2),
    train=Train(batch_size=16, learning_rate=7e-4, weight_decay=0.01, label_smoothing=0.1),
    monitor=Monitor(weights={"bertscore": 0.5, "rouge": 0.5}, max_examples=64),
)

"""Choose sentences with a small encoder, on a laptop.

tf-summarizer train --config extractive --set data.train=FILE
"""

from tf_summarizer.config import Config, Extractive, Monitor, Train

config = Config(
    # MiniLM was trained to be read by its mean token. Its [CLS] vectors tend to pick the first sentence.
    model=Extractive(pretrained="sentence-transformers/all-MiniLM-L6-v2", head="linear", pooling="mean"),
    train=Train(batch_size=8, learning_rate=1e-4),
    monitor=Monitor(weights={"rouge": 1}, max_examples=300),
    # An extract has as many sentences as your summaries, up to three. decode.num_sentences changes that.
)

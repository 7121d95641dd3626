"""Reviews from a user and an item, with a small GRU, on a laptop. One command runs both stages.

tf-summarizer train --config review --set data.train=FILE

For GPT-2, add --set model.size=none --set model.pretrained=runs/vae --set train.learning_rate=1e-4.
"""

from tf_summarizer.config import Config, Data, Decode, Monitor, ReviewGenerator, Size, Train

config = Config(
    model=ReviewGenerator(size=Size(width=128, vocabulary=3000), conditioning="attention"),
    data=Data(max_target_length=64),
    train=Train(batch_size=64, epochs=3, learning_rate=5e-3),
    monitor=Monitor(weights={"perplexity": 1}, max_examples=500, bertscore_model=None),
    decode=Decode(top_p=0.8, temperature=0.8),
)

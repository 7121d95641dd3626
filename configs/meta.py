"""Meta-train adapters for t5-small on several corpora, on a laptop. Then adapt them to a few examples.

tf-summarizer train --config meta --set 'data.train=["A", "B", "C"]' --set data.validation=D
tf-summarizer adapt runs/meta --data ten.jsonl --run-dir runs/mine
"""

from tf_summarizer.config import Config, Data, Decode, Meta, Monitor, Train

config = Config(
    model=Meta(pretrained="google-t5/t5-small", adapter_size=64, support_size=4, query_size=4, inner_steps=2),
    data=Data(max_source_length=160, max_target_length=48),
    # The batch counts episodes.
    train=Train(batch_size=2, max_steps=48, learning_rate=2e-3, log_every=5, eval_every=24),
    monitor=Monitor(weights={"rouge": 1}, max_examples=28, bertscore_model=None),
    decode=Decode(beam_size=1, min_length=0, max_length=47),
)

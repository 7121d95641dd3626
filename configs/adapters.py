"""Train adapters for t5-small in the ordinary way, on one corpus or several, on a laptop.

tf-summarizer train --config adapters --set 'data.train=["A", "B", "C"]'

It makes as many passes over examples as configs/meta.py does, so that the two can be compared.
"""

from tf_summarizer.config import Config, Data, Decode, Monitor, Seq2Seq, Train

config = Config(
    model=Seq2Seq(pretrained="google-t5/t5-small", adapter_size=64),
    data=Data(max_source_length=160, max_target_length=48),
    train=Train(batch_size=8, max_steps=144, learning_rate=2e-3, eval_every=72),
    monitor=Monitor(weights={"rouge": 1}, max_examples=28, bertscore_model=None),
    decode=Decode(beam_size=1, min_length=0, max_length=47),
)

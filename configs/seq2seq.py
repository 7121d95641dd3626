"""Fine-tune t5-small on a laptop. Any T5, Flan-T5 or BART can take its place.

tf-summarizer train --config seq2seq --set data.train=FILE

Lengths, epochs, the rate and decoding are chosen from your data, unless you set them here, as in
`train=Train(epochs=2)` or `decode=Decode(beam_size=1)`.
"""

from tf_summarizer.config import Config, Data, Decode, Monitor, Seq2Seq, Train

config = Config(
    model=Seq2Seq(pretrained="google-t5/t5-small"),
    data=Data(),
    train=Train(batch_size=8),
    monitor=Monitor(max_examples=100),
    decode=Decode(),
)

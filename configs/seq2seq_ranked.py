"""Fine-tune t5-small, and learn to choose the best of twelve drafts. Summarizing takes three times as long.

tf-summarizer train --config seq2seq_ranked --set data.train=FILE
"""

from tf_summarizer.config import Config, Decode, Seq2Seq

config = Config(model=Seq2Seq(pretrained="google-t5/t5-small"), decode=Decode(candidates=12))

"""Fine-tune flan-t5-base with LoRA, on a laptop.

tf-summarizer train --config seq2seq_lora --set data.train=FILE
"""

from tf_summarizer.config import Config, Monitor, Seq2Seq, Train

config = Config(
    model=Seq2Seq(pretrained="google/flan-t5-base", lora_rank=16),
    train=Train(max_batch_tokens=1024),
    monitor=Monitor(max_examples=100),
)

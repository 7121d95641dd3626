"""Fine-tune a small instruction-tuned language model with LoRA, on a laptop.

tf-summarizer train --config causal_lm --set data.train=FILE
"""

from tf_summarizer.config import CausalLM, Config, Decode, Monitor, Train

config = Config(
    model=CausalLM(pretrained="HuggingFaceTB/SmolLM2-135M-Instruct", lora_rank=16),
    train=Train(batch_size=8, max_batch_tokens=600),
    monitor=Monitor(max_examples=100),
    decode=Decode(beam_size=1),
)

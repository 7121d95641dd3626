"""Varied responses to a dialog, from MiniLM and distilgpt2, on a laptop.

tf-summarizer train --config dialog --set data.train=FILE

It learns sooner from a VAE run: add --set train.init_from=runs/vae.
"""

from tf_summarizer.config import Config, Data, Decode, Dialog, Group, Monitor, Train

config = Config(
    model=Dialog(context_layers=2, beta=2.0, freeze_words=True),
    data=Data(max_source_length=64, max_target_length=24),
    train=Train(
        batch_size=16,
        max_steps=120,
        learning_rate=2e-4,
        eval_every=120,
        groups={"latent": Group(learning_rate=2e-3)},
    ),
    monitor=Monitor(weights={"response_nll": 1}, max_examples=64, bertscore_model=None),
    decode=Decode(top_p=0.9, num_responses=5),
)

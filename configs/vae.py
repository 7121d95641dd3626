"""A latent space of sentences from MiniLM and distilgpt2, on a laptop.

tf-summarizer train --config vae --set data.train=FILE
"""

from tf_summarizer.config import VAE, Config, Data, Group, Monitor, Train

config = Config(
    model=VAE(latent_size=32, free_bits=0.5, beta=0.5, freeze_words=True, importance_samples=5),
    data=Data(max_source_length=32, max_target_length=32),
    # The layers between the two models are new, and need a much higher rate than they do.
    train=Train(
        batch_size=32,
        max_steps=400,
        learning_rate=2e-4,
        eval_every=200,
        groups={"latent": Group(learning_rate=3e-3)},
    ),
    # Reconstruction alone would favour the checkpoint from before beta rises.
    monitor=Monitor(weights={"elbo": 1}, max_examples=128, bertscore_model=None),
)

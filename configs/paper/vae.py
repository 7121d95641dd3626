"""Optimus's fine-tuning recipe (Li et al. 2020). It needs a GPU. For pre-training, set model.cycles=10."""

from tf_summarizer.config import VAE, Config, Monitor, Train

config = Config(
    model=VAE(
        pretrained="google-bert/bert-base-cased",
        decoder="openai-community/gpt2",
        pooling="cls",
        latent_size=32,
        beta=1.0,
        beta_zero=0.5,
        beta_rise=0.25,
        free_bits=0.5,
        importance_samples=100,
    ),
    train=Train(effective_batch_size=8, epochs=1, learning_rate=5e-5, warmup_steps=0),
    monitor=Monitor(weights={"iw_perplexity": 1}, patience=None),
)

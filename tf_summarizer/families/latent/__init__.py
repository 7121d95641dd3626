"""The Optimus VAE, and dialog in its latent space."""

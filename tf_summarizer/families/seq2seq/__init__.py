"""Fine-tuning T5 and BART."""

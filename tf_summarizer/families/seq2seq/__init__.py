"""Fine-tuning an encoder-decoder: T5, mT5, BART or PEGASUS."""

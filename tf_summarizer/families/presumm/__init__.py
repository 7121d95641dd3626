"""PreSumm: BERT under a new decoder."""

"""BertSum, which chooses sentences."""

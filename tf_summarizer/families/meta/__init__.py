"""Meta-learning, around Seq2Seq or PreSumm."""

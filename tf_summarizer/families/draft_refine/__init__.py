"""A BERT encoder, and one decoder that drafts and then refines."""

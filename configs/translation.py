"""Translate with a small model and a vocabulary for each language, both learned from your sentence pairs.

tf-summarizer train --config translation --set data.train=FILE

This size suits a toy language. For real ones, start from configs/paper/translation.py.
"""

from tf_summarizer.config import Config, Data, Decode, DraftRefine, Monitor, Size, Train

config = Config(
    model=DraftRefine(
        pretrained=None,
        size=Size(layers=2, width=64, heads=4, feed_forward=128, positions=128, vocabulary=4000),
        dropout=0.0,
        # A random encoder has nothing to give the decoder, which learns to align far sooner on its own.
        decoder_from_encoder=False,
        refine_samples=1,
        translate=True,
        copy=False,
    ),
    data=Data(max_source_length=100, max_target_length=100),
    train=Train(batch_size=32, epochs=8, learning_rate=2e-3, label_smoothing=0.1, group_by_length=False),
    monitor=Monitor(weights={"bleu": 1}, bertscore_model=None),
    # A translation may rightly repeat a phrase.
    decode=Decode(beam_size=4, no_repeat_ngram_size=0),
)

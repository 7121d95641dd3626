"""Translate with a small model and a vocabulary for each language, both learned from your sentence pairs.

tf-summarizer train --config translation --set data.train=FILE

This size suits some tens of thousands of short pairs. With millions, start from configs/paper/translation.py.
"""

from tf_summarizer.config import Config, Data, Decode, DraftRefine, Monitor, Size, Train

config = Config(
    model=DraftRefine(
        pretrained=None,
        size=Size(layers=3, width=192, heads=4, feed_forward=384, positions=128, vocabulary=4000),
        decoder_layers=3,
        dropout=0.2,
        # A random encoder has nothing to give the decoder, which learns to align far sooner on its own.
        decoder_from_encoder=False,
        tie_words=True,
        refine=False,
        translate=True,
        copy=False,
    ),
    data=Data(max_source_length=100, max_target_length=100),
    train=Train(
        batch_size=64,
        epochs=24,
        learning_rate=2e-3,
        warmup_steps=600,
        beta2=0.98,
        weight_decay=0.1,
        label_smoothing=0.1,
        eval_every=1000,
    ),
    monitor=Monitor(weights={"bleu": 1}, bertscore_model=None, max_examples=1000),
    # A translation may rightly repeat a phrase.
    decode=Decode(beam_size=4, no_repeat_ngram_size=0),
)

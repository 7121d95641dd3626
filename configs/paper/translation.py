"""The translation settings of the open-source draft-and-refine code. It needs a GPU."""

from tf_summarizer.config import Config, Data, Decode, DraftRefine, Monitor, Train

WIDTH, WARMUP = 768, 4000

config = Config(
    model=DraftRefine(
        pretrained="google-bert/bert-base-uncased",
        translate=True,
        target_pretrained="google-bert/bert-base-multilingual-cased",
        copy=False,
        dropout=0.1,
        decoder_from_encoder=False,
        decoder_layers=8,
        decoder_heads=8,
        decoder_feed_forward=2048,
        refine_samples=None,
    ),
    data=Data(max_source_length=100, max_target_length=100),
    train=Train(
        batch_size=2,
        effective_batch_size=36,
        epochs=4,
        schedule="noam",
        learning_rate=(WIDTH * WARMUP) ** -0.5,  # the noam schedule's peak
        warmup_steps=WARMUP,
        beta2=0.98,
        epsilon=1e-9,
        clip_norm=None,
        label_smoothing=0.1,
    ),
    monitor=Monitor(
        weights={"bertscore": 0.8, "bleu": 0.2}, bertscore_model="google-bert/bert-base-multilingual-cased"
    ),
    decode=Decode(beam_size=12, length_penalty=0.8, min_length=0, no_repeat_ngram_size=0, refine_margin=0.0),
)

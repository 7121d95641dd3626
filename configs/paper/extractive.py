"""BertSumExt's settings for CNN/DailyMail (Liu and Lapata 2019). It needs GPUs."""

from tf_summarizer.config import Config, Data, Decode, Extractive, Monitor, Train

WARMUP = 10_000

config = Config(
    model=Extractive(
        pretrained="google-bert/bert-base-uncased",
        dropout=0.1,
        head="transformer",
        pooling="cls",
        head_layers=2,
        head_attention_heads=8,
        head_feed_forward=2048,
    ),
    data=Data(max_source_length=512),
    # The original had 3,000 source tokens a batch, two batches an update and three GPUs: about 36 documents.
    train=Train(
        batch_size=6,
        effective_batch_size=36,
        max_steps=50_000,
        schedule="noam",
        learning_rate=2e-3 * WARMUP**-0.5,  # the noam schedule's peak
        warmup_steps=WARMUP,
        epsilon=1e-9,
        clip_norm=None,
        eval_every=1000,
    ),
    monitor=Monitor(weights={"rouge": 1}, patience=None, keep_best=3, max_examples=2000),
    decode=Decode(num_sentences=3, no_repeat_ngram_size=3, long_documents="truncate"),
)

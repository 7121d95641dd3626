"""BertSumAbs's settings for CNN/DailyMail (Liu and Lapata 2019). It needs GPUs.

For BertSumExtAbs, add --set train.init_from=runs/extractive.
"""

from tf_summarizer.config import Config, Data, Decode, Group, Monitor, PreSumm, Train


def noam(factor: float, warmup: int) -> Group:
    return Group(schedule="noam", learning_rate=factor * warmup**-0.5, warmup_steps=warmup)


config = Config(
    model=PreSumm(
        pretrained="google-bert/bert-base-uncased",
        dropout=0.2,
        decoder_layers=6,
        decoder_heads=8,
        decoder_feed_forward=2048,
    ),
    data=Data(max_source_length=512, max_target_length=140),
    # The original had 140 target tokens a batch, five batches an update and four GPUs: about 40 documents.
    train=Train(
        batch_size=2,
        effective_batch_size=40,
        max_steps=200_000,
        groups={"encoder": noam(0.002, 20_000), "decoder": noam(0.2, 10_000)},
        epsilon=1e-9,
        clip_norm=None,
        label_smoothing=0.1,
        eval_every=2000,
    ),
    monitor=Monitor(weights={"rouge": 1}, patience=None, keep_best=3, max_examples=1000),
    decode=Decode(beam_size=5, length_penalty=0.95, min_length=50, max_length=200, no_repeat_ngram_size=3),
)

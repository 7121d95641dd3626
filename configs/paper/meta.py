"""MTL-ABS's settings (Chen and Shuai 2021). It needs a GPU, and a PreSumm run trained on CNN/DailyMail."""

from tf_summarizer.config import Config, Data, Decode, Meta, Train

config = Config(
    model=Meta(
        pretrained="runs/presumm",
        adapter_size=64,
        support_size=4,
        query_size=4,
        inner_steps=4,
        inner_learning_rate=2e-4,
        validation_steps=8,
    ),
    data=Data(max_source_length=512, max_target_length=140),
    train=Train(
        batch_size=3,
        effective_batch_size=3,
        learning_rate=2e-4,
        schedule="constant",
        warmup_steps=0,
        label_smoothing=0.1,
    ),
    decode=Decode(beam_size=5, length_penalty=0.7),
)

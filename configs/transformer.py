"""PreSumm's baseline: the same model with no pretraining. It needs tens of thousands of examples.

tf-summarizer train --config transformer --set data.train=FILE
"""

from tf_summarizer.config import Config, PreSumm, Size, Train

config = Config(
    model=PreSumm(pretrained=None, size=Size(layers=3, width=256, vocabulary=8000), decoder_layers=3),
    train=Train(batch_size=16, epochs=10, learning_rate=5e-4, label_smoothing=0.1),
)

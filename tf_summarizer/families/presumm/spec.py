"""PreSumm's options, and the words that its topic model knows."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tf_summarizer.config import Config, Family, key
from tf_summarizer.data.reading import Record
from tf_summarizer.data.tokenizer import Tokenizer
from tf_summarizer.errors import InputError
from tf_summarizer.families.registry import register_family
from tf_summarizer.families.spec import Spec
from tf_summarizer.pretrained.description import Pretrained

_COMMON_SHARE = 0.1  # a word in more of the documents than this says nothing of their topics


@dataclass(frozen=True, kw_only=True)
class PreSumm(Family):
    """A BERT encoder that reads sentences, and a new decoder."""

    decoder_layers: int = key(6, "Layers in the decoder.", least=1)
    decoder_heads: int | None = key(None, "Its heads. Unset: the encoder's.", least=1, architecture=True)
    decoder_feed_forward: int | None = key(None, "Its inner size. Unset: the encoder's.", least=1)
    copy: bool = key(False, "Let the decoder copy tokens from the source, which helps on small data.")
    topics: int = key(0, "Topics in the topic model; 0 is off.", least=0, architecture=True)
    topic_words: int = key(2000, "Most words that the topic model knows.", least=2)
    topic_weight: float = key(0.001, "The topic model's share of the loss.", above=0)
    topic_steps: int = key(0, "Updates of the topic model alone, before the summarizer's.", least=0)
    split_topics: bool = key(
        False, "Half the topics explain the summary's words, and half the others.", architecture=True
    )

    def _check(self) -> None:
        super()._check()
        if self.topics == 1 or (self.split_topics and (self.topics < 4 or self.topics % 2)):
            raise InputError("model.topics must be 0 or at least 2; for split_topics, even and at least 4.")

    def _without_noise(self) -> Self:
        # A bag of words has a loss that no model brings to zero.
        return dataclasses.replace(
            super()._without_noise(), topic_weight=min(self.topic_weight, 1e-6), topic_steps=0
        )


def _topic_words(tokenizer: Tokenizer, sample: Sequence[Record], most: int) -> list[int]:
    """The commonest whole words, leaving out those that nearly any document has."""
    rows = tokenizer.split([record["document"] for record in sample])
    documents = Counter(token for ids in rows for token in set(ids))
    words = [
        token
        for token in sorted(documents, key=lambda token: (-documents[token], token))
        if (word := tokenizer.decode([token])).isalpha()
        and (len(word) > 2 or not word.isascii())
        and [token] in tokenizer.split([word, f" {word}"])
    ]
    if len(words) < 2:
        raise InputError("The documents have too few words for a topic model. Set model.topics=0.")
    telling = [token for token in words if documents[token] <= _COMMON_SHARE * len(rows)]
    return (telling if len(telling) > len(words) / 2 else words)[:most]


class PreSummSpec(Spec[PreSumm]):
    gives = takes = ("encoder",)
    exports = ("savedmodel",)
    marks_sentences = True
    has_attention = True
    has_new_decoder = True

    def fitted_to_data(
        self, pretrained: Pretrained, config: Config, sample: Sequence[Record], records: Iterable[Record]
    ) -> Pretrained:
        pretrained = super().fitted_to_data(pretrained, config, sample, records)
        if not self.options.topics or pretrained.stats.topic_words is not None:
            return pretrained
        words = _topic_words(pretrained.tokenizer, sample, self.options.topic_words)
        return pretrained.with_stats(topic_words=words)

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        return {"beam_size": 5, "length_form": "gnmt", "length_penalty": 0.95, "no_repeat_ngram_size": 3}


register_family(PreSumm, "tf_summarizer.families.presumm.task:PreSummTask", PreSummSpec)

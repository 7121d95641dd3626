"""PreSumm's options, and the words that its topic model knows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from tf_summarizer.config import Config, PreSumm
from tf_summarizer.data.reading import Record
from tf_summarizer.data.tokenizer import Tokenizer
from tf_summarizer.errors import InputError
from tf_summarizer.families.spec import Spec
from tf_summarizer.pretrained.description import Pretrained

_COMMON_SHARE = 0.1  # a word in more of the documents than this says nothing of their topics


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
    has_new_decoder = True

    def fitted_to_data(
        self, pretrained: Pretrained, config: Config, sample: Sequence[Record], records: Iterable[Record]
    ) -> Pretrained:
        pretrained = super().fitted_to_data(pretrained, config, sample, records)
        if not self.options.topics or pretrained.stats.topic_words is not None:
            return pretrained
        words = _topic_words(pretrained.tokenizer, sample, self.options.topic_words)
        return pretrained.with_stats(topic_words=words)

    def positions(self, pretrained: Pretrained, source_length: int) -> tuple[int | None, int | None]:
        return pretrained.max_length, None

    def decode_defaults(self, pretrained: Pretrained) -> dict[str, Any]:
        return {"beam_size": 5, "length_form": "gnmt", "length_penalty": 0.95, "no_repeat_ngram_size": 3}

"""The `model` keys of the families that summarize."""

import dataclasses
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from tf_summarizer.config.family import SMALL_T5, Family, backbone_key
from tf_summarizer.config.schema import key
from tf_summarizer.errors import InputError

DOCUMENT = "{document}"  # its place in a prompt


@dataclass(frozen=True, kw_only=True)
class Rewarded(Family):
    """Keys of the families that can train with the self-critical policy gradient."""

    policy_weight: float = key(0.0, "The policy gradient's share of the loss; 0 is off.", least=0, most=1)
    reward: Literal["rougeL", "rouge", "bertscore"] = key("rougeL", "What the policy gradient raises.")
    policy_samples: int = key(
        1,
        "Its samples for each row. One is held to the greedy text, and more to each other.",
        least=1,
        most=32,
    )
    policy_temperature: float = key(1.0, "Below 1, those samples stay nearer the likeliest text.", above=0)
    policy_limit_penalty: float = key(
        0.0, "Taken off the reward, which is at most 1, of a text that reaches the length limit.", least=0
    )

    def without_noise(self) -> Self:
        return dataclasses.replace(super().without_noise(), policy_weight=0.0)


@dataclass(frozen=True, kw_only=True)
class Seq2Seq(Rewarded):
    """Fine-tune T5, Flan-T5, mT5, BART or PEGASUS."""

    pretrained: str | None = backbone_key(
        SMALL_T5, "An encoder-decoder's name or folder, or a run; none for random weights."
    )
    prefix: str | None = key(None, "Text put before each document. Unset: the model's own.")


@dataclass(frozen=True, kw_only=True)
class CausalLM(Rewarded):
    """Fine-tune a decoder-only language model: Llama, SmolLM2 or 3, Qwen2 or 3, Gemma 3 or GPT-2."""

    pretrained: str | None = backbone_key(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "The model's name or folder, or a run; none for random weights.",
    )
    prompt: str | None = key(
        None, "What the model is asked, with `{document}` in it. Unset: a plain request."
    )

    def _check(self) -> None:
        super()._check()
        if self.prompt is not None and self.prompt.count(DOCUMENT) != 1:
            raise InputError(f"model.prompt must hold {DOCUMENT} once, as in 'Summarize this: {DOCUMENT}'.")


@dataclass(frozen=True, kw_only=True)
class DraftRefine(Rewarded):
    """A BERT encoder, and one decoder that drafts a summary and then rewrites it."""

    freeze_encoder: bool = key(True, "Keep the encoder's weights fixed. A random encoder always trains.")
    cache_encoder: bool = key(
        True, "Store a frozen encoder's output on disk, when it fits in 8 GiB.", resumable=True
    )
    decoder_layers: int = key(2, "Layers in the decoder.", least=1)
    decoder_from_encoder: bool = key(
        True, "Start the decoder from the encoder's own lowest layers.", architecture=True
    )
    decoder_heads: int | None = key(
        None, "Heads of a new decoder. Unset: the encoder's.", least=1, architecture=True
    )
    decoder_feed_forward: int | None = key(
        None, "Inner size of a new decoder. Unset: the encoder's.", least=1
    )
    tie_words: bool = key(False, "Use the target's word table as the output layer too.", architecture=True)
    copy: bool = key(True, "Let the decoder copy tokens from the source.")
    refine: bool = key(True, "Train and run the second stage.")
    refine_samples: int | None = key(
        2, "Positions of each summary that refine trains on; none for all.", least=1
    )
    translate: bool = key(False, "Give the target its own tokenizer and encoder.", architecture=True)
    target_pretrained: str | None = backbone_key(
        None, "That encoder's name or folder. Unset: as the source's.", "target"
    )

    def _check(self) -> None:
        super()._check()
        if self.decoder_from_encoder and (self.decoder_heads or self.decoder_feed_forward):
            raise InputError(
                "A decoder that starts from the encoder has the encoder's shape: "
                "set model.decoder_from_encoder=false to choose its heads or feed-forward size."
            )
        if self.target_pretrained and not (self.translate and self.pretrained):
            raise InputError("model.target_pretrained needs model.translate=true and a model.pretrained.")

    @property
    def translates(self) -> bool:
        return self.translate

    @property
    def is_frozen(self) -> bool:
        """A random encoder always trains, and so do the adapters in one."""
        return self.freeze_encoder and self.pretrained is not None and not self.freezes_base

    def without_noise(self) -> Self:
        # With few samples, a low loss says nothing of the other positions, and refining then spoils them.
        samples = self.refine_samples and max(self.refine_samples, 32)
        return dataclasses.replace(super().without_noise(), refine_samples=samples)


@dataclass(frozen=True, kw_only=True)
class Extractive(Family):
    """BertSum: choose the document's best sentences."""

    writes_text: ClassVar[bool] = False
    head: Literal["linear", "transformer", "lstm", "iterative"] = key("transformer", "What scores sentences.")
    pooling: Literal["mean", "cls"] = key("mean", "A sentence's vector: its mean token, or its `[CLS]`.")
    head_layers: int = key(2, "Layers of the Transformer head.", least=1)
    head_attention_heads: int | None = key(
        None, "Its heads. Unset: the encoder's.", least=1, architecture=True
    )
    head_feed_forward: int | None = key(None, "Its inner size. Unset: the encoder's.", least=1)
    own_labels: bool = key(True, "Use a row's `labels` where it has them, instead of the oracle's.")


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

    def without_noise(self) -> Self:
        # A bag of words has a loss that no model brings to zero.
        return dataclasses.replace(
            super().without_noise(), topic_weight=min(self.topic_weight, 1e-6), topic_steps=0
        )


@dataclass(frozen=True, kw_only=True)
class Meta(Family):
    """Learn adapters that adapt from a few examples. Each entry of `data.train` is one corpus."""

    rows_by_corpus: ClassVar[bool] = True

    pretrained: str | None = backbone_key(
        SMALL_T5, "A T5 or BART name or folder, or a Seq2Seq or PreSumm run."
    )
    adapter_size: int | None = key(64, "The adapters' width; none to adapt every weight.", least=1)
    prefix: str | None = key(None, "Text put before each document. Unset: the model's own.")
    support_size: int = key(4, "Examples that an episode adapts on.", least=1)
    query_size: int = key(4, "Other examples that it is then judged on.", least=1)
    length_bands: int = key(1, "Tasks to split each corpus into, by the summaries' length.", least=1)
    style_bands: int = key(1, "Tasks to split each of those into, by how much the summaries copy.", least=1)
    inner_steps: int = key(4, "Updates on the support set.", least=1)
    inner_optimizer: Literal["adam", "sgd"] = key("adam", "Their rule. Its state is new in each episode.")
    inner_learning_rate: float = key(1e-3, "Their rate.", above=0)
    second_order: bool = key(False, "Differentiate through those updates. Slower, and needs more memory.")
    validation_steps: int = key(8, "Updates on the validation corpus before it is scored.", least=1)

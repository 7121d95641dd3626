"""Text to ids and back."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from tf_summarizer.data.chat import Frame, chat_frame, without_thinking
from tf_summarizer.data.detokenize import detokenize
from tf_summarizer.errors import InputError

# T5 writes "it ended ." and its tokenizer is set to close such gaps. A dot that opens a word, as in ".5"
# and ".NET", keeps its space. Python and RE2 read this alike, and it is replaced by its three groups.
LOOSE_SPACE = r"( \.[0-9A-Za-z])| (') | ([.?!,]|n't|'(?:m|s|ve|re))"
_OWN_MARKERS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
_ROLES = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
_SPARE = re.compile(r"<(extra_id|mask|unk)_\d+>|<\|.*\|>")  # markers of pretraining, or of chat


# A word's start changes no token. So a long text is cut before one, or anywhere if it has no spaces.
_PART = re.compile(r".{1,50000}\Z|.{25000,50000}(?<=\w)(?= \w)|.{50000}", re.DOTALL)
_CHARACTERS_AT_ONCE = 400_000


def _in_portions(texts: Sequence[str]) -> Iterator[tuple[list[int], list[str]]]:
    """Parts of the texts, and whose they are. Tokenizing takes hundreds of bytes for each character."""
    owners, parts, size = list[int](), list[str](), 0
    for owner, text in enumerate(texts):
        for part in _PART.findall(text):
            owners.append(owner)
            parts.append(part)
            if (size := size + len(part)) > _CHARACTERS_AT_ONCE:
                yield owners, parts
                owners, parts, size = [], [], 0
    yield owners, parts


@dataclass(frozen=True)
class Encoded:
    ids: np.ndarray  # int32, with the markers around the text
    unread: int  # tokens cut off by the length limit


class Tokenizer:
    """A model's own tokenizer, except that a marker such as `[SEP]` in a text is only text."""

    def __init__(self, backend: tokenizers.Tokenizer, markers: dict[str, Any]) -> None:
        backend.no_padding()
        backend.no_truncation()
        backend.encode_special_tokens = True
        self._backend, self._markers = backend, markers
        self.opening: list[int] = markers["opening"]
        self.closing: list[int] = markers["closing"]
        self.unknown: int | None = markers["unknown"]
        self.mask: int | None = markers["mask"]
        self.special = frozenset(markers["special"])
        self.chat = Frame(**markers["chat"]) if "chat" in markers else None
        # Characters that the tokenizer would lose, and the symbols that it is given in their place.
        self.stand_ins: dict[str, str] = markers.get("stand_ins", {})
        self._readable: dict[str, bool] = {}
        self.size = max(backend.get_vocab().values()) + 1
        self.is_wordpiece = isinstance(backend.model, tokenizers.models.WordPiece)

    @classmethod
    def from_transformers(cls, folder: Path, label: str) -> "Tokenizer":
        from transformers import AutoTokenizer

        try:
            reference = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            backend = reference.backend_tokenizer
        except Exception as error:  # transformers and its Rust back end raise many kinds
            cause = " ".join(str(error).split())[:200]
            raise InputError(
                f"The tokenizer of {label} cannot be loaded ({cause}). Add its tokenizer.json."
            ) from error
        backend.no_padding()
        probe = backend.encode("a")
        text = [index for index, special in enumerate(probe.special_tokens_mask) if not special]
        added = [index for index, token in backend.get_added_tokens_decoder().items() if token.special]
        # Tags that someone added while tuning, such as <PERSON>, are words and no markers.
        roles = {getattr(reference, f"{role}_token_id") for role in _ROLES}
        tags = {
            index
            for index in added
            if index >= backend.get_vocab_size(with_added_tokens=False)
            and not (
                index in roles or reference.chat_template or _SPARE.fullmatch(backend.id_to_token(index))
            )
        }
        spaced = backend.encode("a , b", add_special_tokens=False).ids
        markers: dict[str, Any] = {
            "opening": probe.ids[: text[0]],
            "closing": probe.ids[text[-1] + 1 :],
            "unknown": reference.unk_token_id,
            "mask": reference.mask_token_id,
            "tidy": reference.decode(spaced).strip() == "a, b" != backend.decode(spaced).strip(),
            "special": sorted({*reference.all_special_ids, *added} - tags),
        }
        if reference.chat_template:
            frame = chat_frame(reference, markers["special"], label)
            markers |= {
                "chat": asdict(frame),
                "chat_template": without_thinking(reference.get_chat_template()),
            }
            # A template may name any of these.
            markers["named"] = {f"{role}_token": getattr(reference, f"{role}_token") for role in _ROLES}
        if tags:
            description = json.loads(backend.to_str())
            for token in description["added_tokens"]:
                token["special"] &= token["id"] not in tags
            backend = tokenizers.Tokenizer.from_str(json.dumps(description))
        return cls(backend, markers)

    @classmethod
    def learn(cls, texts: Iterable[str], size: int) -> "Tokenizer":
        """Byte-level BPE, which spells every language and has no unknown token."""
        backend = tokenizers.Tokenizer(tokenizers.models.BPE())
        backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=True)
        backend.decoder = tokenizers.decoders.ByteLevel()
        trainer = tokenizers.trainers.BpeTrainer(
            vocab_size=size,
            special_tokens=_OWN_MARKERS,
            initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        backend.train_from_iterator(texts, trainer)
        return cls(
            backend, {"opening": [0], "closing": [2], "unknown": 3, "mask": 4, "special": [0, 1, 2, 3, 4]}
        )

    @classmethod
    def load(cls, folder: Path) -> "Tokenizer":
        backend = tokenizers.Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
        return cls(backend, json.loads((folder / "markers.json").read_bytes()))

    def save(self, folder: Path) -> None:
        (folder / "tokenizer.json").write_text(self._backend.to_str(), "utf-8")
        (folder / "markers.json").write_text(json.dumps(self._markers))

    def description(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The contents of tokenizer.json, and the markers."""
        return json.loads(self._backend.to_str()), dict(self._markers)

    def with_markers(self, **markers: Any) -> "Tokenizer":
        return Tokenizer(self._backend, self._markers | markers)

    def fingerprint(self) -> str:
        return hashlib.sha256((self._backend.to_str() + json.dumps(self._markers)).encode()).hexdigest()

    def split(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's ids, uncut and without markers."""
        markers = self.special - {self.unknown}
        if self.stand_ins:
            texts = [text.translate(str.maketrans(self.stand_ins)) for text in texts]
        rows: list[list[int]] = [[] for _ in texts]
        for owners, parts in _in_portions(texts):
            for owner, row in zip(
                owners, self._backend.encode_batch_fast(parts, add_special_tokens=False), strict=True
            ):
                rows[owner] += row.ids
        return [ids if markers.isdisjoint(ids) else self._spell_out(ids, markers) for ids in rows]

    def _spell_out(self, ids: list[int], markers: frozenset[int]) -> list[int]:
        # A SentencePiece vocabulary holds its markers as ordinary pieces, so it matches them in text.
        spelled = []
        for index in ids:
            if index in markers:
                (piece,) = self.pieces([index])
                spelled += [
                    token.id
                    for part in (piece[:-1], piece[-1])
                    for token in self._backend.model.tokenize(part)
                ]
            else:
                spelled.append(index)
        return spelled

    def encode(self, texts: Sequence[str], limit: int) -> list[Encoded]:
        """Each text between its markers, in at most `limit` ids. Cutting keeps the closing marker."""
        room = limit - len(self.opening) - len(self.closing)
        return [
            Encoded(np.array(self.opening + ids[:room] + self.closing, np.int32), max(len(ids) - room, 0))
            for ids in self.split(texts)
        ]

    def pieces(self, ids: Iterable[int]) -> list[str]:
        return [self._backend.id_to_token(index) or "" for index in ids if index >= 0]

    def verbatim(self, ids: Sequence[int]) -> str:
        """Their text, with the markers in it."""
        return self._backend.decode(list(ids), skip_special_tokens=False)

    def decode(self, ids: Iterable[int], source: str = "") -> str:
        """Text without markers. WordPiece loses spacing and often case, which `source` helps to restore."""
        spelled = self._spell(
            [int(index) for index in ids if index >= 0 and index not in self.special], source
        )
        for pattern, character in self.restorations():
            spelled = re.sub(pattern, character, spelled)
        return spelled.strip()

    def restorations(self) -> list[tuple[str, str]]:
        """A pattern for each stand-in, with the character that it gives back."""
        return [(symbol.replace(" ", " ?"), character) for character, symbol in self.stand_ins.items()]

    def _spell(self, text: list[int], source: str) -> str:
        if not self.is_wordpiece:
            spelled = self._backend.decode(text).strip()
            return re.sub(LOOSE_SPACE, r"\1\2\3", spelled) if self._markers.get("tidy") else spelled
        words = " ".join(self.pieces(text)).replace(" ##", "").removeprefix("##").split()
        source = source[:_CHARACTERS_AT_ONCE]  # far more than a model reads
        spans = [span for _, span in self._backend.pre_tokenizer.pre_tokenize_str(source)]
        return detokenize(words, source, spans, self.normalize)

    def normalize(self, word: str) -> str:
        normalizer = self._backend.normalizer
        return word if normalizer is None else normalizer.normalize_str(word).strip()

    def unreadable(self, text: Iterable[str]) -> list[str]:
        """The distinct characters that become the unknown token, in their order. Spaces do not count."""
        characters = (
            [] if self.unknown is None else [each for each in dict.fromkeys(text) if not each.isspace()]
        )
        new = [character for character in characters if character not in self._readable]
        # WordPiece has one piece for a character that opens a word, and another for one inside it.
        for character, ids in zip(new, self.split([f"{each} a{each}" for each in new]), strict=True):
            self._readable[character] = self.unknown not in ids
        return [character for character in characters if not self._readable[character]]

    def reserved(self, vocabulary: int) -> set[int]:
        """Ids below `vocabulary` that are no text: markers, spare entries, thinking and padding."""
        spare = {
            index
            for piece, index in self._backend.get_vocab().items()
            if piece.startswith(("[unused", "<think>", "</think>"))
        }
        return {index for index in self.special | spare if index < vocabulary} | set(
            range(self.size, vocabulary)
        )

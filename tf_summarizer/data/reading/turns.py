"""Chats and meetings: a list of turns, each a speaker and what was said."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tf_summarizer.data.reading.cells import BadCell, as_sentence, plain
from tf_summarizer.data.reading.columns import simplify

_SPEAKERS = ("speaker", "speakername", "name", "author", "role", "from", "user", "speakerid")
_TEXTS = ("content", "text", "utterance", "value", "message", "parts", "answer")
_ASSISTANTS = ("assistant", "gpt", "model", "bot", "chatbot")
_INSTRUCTORS = ("system", "developer")


class Turn(NamedTuple):
    speaker: str
    text: str


def is_turns(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)


def names_a_speaker(item: Mapping[Any, Any]) -> bool:
    return any(simplify(str(key)) in ("speaker", "role", "from") for key in item)


def read_turns(items: list[Any], speakers: tuple[str, ...] = _SPEAKERS) -> list[Turn]:
    turns = []
    for item in items:
        if not isinstance(item, Mapping):
            raise BadCell("a list of turns and other things")
        fields = {simplify(str(key)): plain(value) for key, value in item.items()}
        if not fields.keys() & _TEXTS:
            raise BadCell("a list of dicts without 'content' or 'text'")
        speaker, said = (
            next((fields[name] for name in names if fields.get(name) is not None), None)
            for names in (speakers, _TEXTS)
        )
        if said and is_turns(said):  # Chat APIs split a message into parts, of which some are images.
            said = [part["text"] for part in said if isinstance(part, Mapping) and part.get("text")]
        if text := as_sentence(said):
            turns.append(Turn(as_sentence(speaker), text))
    return turns


def as_lines(turns: list[Turn]) -> str:
    return "\n".join(" ".join(": ".join(filter(None, turn)).split()) for turn in turns)


def split_chat(items: list[Any]) -> tuple[str, str]:
    """What the assistant was given, without system prompts, and its last answer."""
    turns = read_turns(items, ("role", *_SPEAKERS))
    turns = [turn for turn in turns if turn.speaker.lower() not in _INSTRUCTORS]
    answer = turns.pop().text if turns and turns[-1].speaker.lower() in _ASSISTANTS else ""
    if len({turn.speaker for turn in turns}) > 1:
        return as_lines(turns), answer
    return "\n".join(turn.text for turn in turns), answer

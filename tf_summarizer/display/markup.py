"""Pieces of HTML. Every function here escapes the text that it is given."""

import base64
import difflib
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

_MOST_CHARACTERS = 6000
_MOST_SENTENCES = 200
MARKS = "A marked sentence is doubted. An unmarked one can still be wrong."
_OPENING = '<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>'
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { overflow-wrap: anywhere } h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccc }
img { max-width: 100% } table { border-collapse: collapse; margin: .8rem 0; display: block; overflow-x: auto }
th, td { padding: .2rem .8rem .2rem 0; border-bottom: 1px solid #eee; vertical-align: top }
dl { display: grid; grid-template-columns: 6rem minmax(0, 1fr); gap: .3rem 1rem;
  padding: .8rem; background: #f7f7f7 }
dt { color: #555 } dd { margin: 0; white-space: pre-line; overflow-wrap: anywhere;
  max-height: 24rem; overflow-y: auto }
del { background: #fdd } ins { background: #cfc } .chosen { font-weight: 600; text-decoration: underline }
mark { background: #ffe3b3 } small { display: block; color: #555 }
.columns { display: grid; grid-template-columns: repeat(auto-fit, minmax(13rem, 1fr)); gap: 1rem }
sub { color: #555; margin-left: .4em } .unread { color: #888 }
.case { display: grid; grid-template-columns: 2fr 3fr; gap: 1.5rem; align-items: start; padding: 1rem 0;
  border-top: 1px solid #ccc; overflow-wrap: anywhere }
.summary { position: sticky; top: 1rem } .document { white-space: pre-line }
.case [id] { scroll-margin: 40vh }
.summary a { color: inherit; text-decoration: underline dotted #999 }
.summary sub { display: block; margin: 0 0 .4em; font-size: .8em }
"""


def is_ours(html: str) -> bool:
    """Whether `page` made it."""
    return html.startswith(_OPENING) and f'content="{_POLICY}' in html


def page(title: str, parts: Sequence[str]) -> str:
    return (
        f"{_OPENING}{escape(title)}</title>"
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><link rel="icon" href="data:,">'
        f"<style>{_STYLE}</style>\n{tag('h1', title)}\n" + "\n".join(parts) + "\n</html>\n"
    )


def tag(name: str, content: str) -> str:
    return f"<{name}>{escape(content)}</{name}>"


def text(content: str, most: int = _MOST_CHARACTERS) -> str:
    more = len(content) - most
    return escape(content[:most]) + (f" <i>[and {more:,} more characters]</i> " if more > 0 else "")


def image(figure: Any, description: str) -> str:
    data = base64.b64encode(figure.png()).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{data}">'


def card(fields: dict[str, str]) -> str:
    """A list of labelled fields. The values must already be HTML, and are not escaped."""
    return (
        "<dl>"
        + "".join(f'{tag("dt", name)}<dd dir="auto">{value}</dd>' for name, value in fields.items())
        + "</dl>"
    )


def sentence(support: Mapping[str, Any]) -> str:
    """It is marked and followed by the doubts about it, if there are any."""
    own, doubts = text(support["sentence"]), "; ".join(support.get("doubts", ()))
    return f"<mark>{own}</mark>{tag('sub', doubts)}" if doubts else own


def marked(row: Mapping[str, Any]) -> str:
    return " ".join(map(sentence, row.get("support", ()))) or text(row["summary"])


def changes(before: str, after: str) -> tuple[str, str]:
    """Both texts, with the words that differ marked."""
    old, new = before.split(), after.split()
    sides: tuple[list[str], list[str]] = ([], [])
    for kind, *bounds in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        for side, words, mark in (
            (sides[0], old[bounds[0] : bounds[1]], "del"),
            (sides[1], new[bounds[2] : bounds[3]], "ins"),
        ):
            if words:
                side.append(escape(" ".join(words)) if kind == "equal" else tag(mark, " ".join(words)))
    return " ".join(sides[0]), " ".join(sides[1])


def refinement(row: Mapping[str, Any]) -> str:
    """A result's draft above its final text, and the ranker's reasons if it chose another draft."""
    draft, refined = changes(row["draft"], row["summary"])
    fields = {"id": text(row["id"]), "draft": draft, "refined": refined}
    if reasons := row.get("reasons"):
        fields["chosen for"] = text(
            ", ".join(f"{name} {gain:+.1f}" for name, gain in reasons.items() if abs(gain) >= 0.05)
        )
    return card(fields)


def scored_sentences(sentences: Sequence[str], scores: Sequence[float | None], chosen: Sequence[int]) -> str:
    """The sentences, each shaded by its score and followed by that score."""
    top, spans = max(score or 0 for score in scores) or 1, []
    for index, (sentence, score) in enumerate(zip(sentences, scores, strict=True)):
        if index < _MOST_SENTENCES or index in chosen:
            style = f'style="background: rgba(255, 170, 0, {0.6 * (score or 0) / top:.2f})"'
            mark = ' class="chosen"' if index in chosen else ""
            label = "unread" if score is None else f"{score:.2f}"
            spans.append(f"<span{mark} {style}>{text(sentence)}</span><sub>{label}</sub>")
    more = len(sentences) - len(spans)
    return " ".join(spans) + (f" <i>[and {more:,} more sentences]</i>" if more else "")

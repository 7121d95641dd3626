"""Dropping a sentence that a summary has written already. An exported graph follows the same rules."""

import re

from tf_summarizer.data.pieces import CUT, SENTENCE_RULES

# Models also write in lower case. There, only a figure or a long word surely ends a sentence.
RULES = ((r"(\n+)", "\\1\x00"), *SENTENCE_RULES, ("((?:[a-z]{5}|[0-9%])[.!?] )([a-z])", "\\1\x00\\2"))
IGNORED = r"^(?:[*• ]|- )+|[.!?。 \n]+$"  # when two sentences are compared
FEWEST_WORDS = 3  # a shorter piece of a line may be a name with a stop in it
FEWEST_WORDS_ALONE = 5  # a shorter sentence may be about the one before it, as "Take once a day." is
BULLET, HEADING = r"(?s)[-*•] .*", r"(?s).*[:：][ \n]*"


def sentences_in(text: str) -> list[str]:
    """Each keeps the space that follows it."""
    for pattern, rewrite in RULES:
        text = re.sub(pattern, rewrite, text)
    return list(filter(None, text.split(CUT)))


def without_repeats(text: str) -> str:
    """A repeat stays where it says something new: under a heading, or if it is short and follows new text."""
    sentences, kept, keys, seen = sentences_in(text), list[str](), list[str](), set[str]()
    was_new = was_kept = False
    for before, sentence, after in zip(["\n", *sentences], sentences, [*sentences[1:], ""], strict=False):
        key = re.sub(IGNORED, "", sentence.lower())
        is_line = before.endswith("\n") and (sentence.endswith("\n") or not after)
        is_sentence = is_line or len(key.split()) >= FEWEST_WORDS or not key.isascii()
        stands_alone = (
            len(key.split()) >= FEWEST_WORDS_ALONE
            or not key.isascii()
            or key in keys[:1]
            or bool(re.fullmatch(BULLET, before) and re.fullmatch(BULLET, sentence))
        )
        has_new_context = was_kept if re.fullmatch(HEADING, before) else was_new and not stands_alone
        was_new = key not in seen
        was_kept = was_new or not is_sentence or (has_new_context and key != keys[-1])
        if was_kept:
            kept.append(sentence)
        elif not before.endswith("\n") and sentence.endswith("\n"):
            kept.append("\n")
        keys.append(key)
        seen.add(key)
    return text if kept == sentences else "".join(kept).strip()

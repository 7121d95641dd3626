"""A SavedModel from text to text, with the tokenizer and the search in its graph."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import cast

import tensorflow as tf

from tf_summarizer.config.summarizers import DOCUMENT
from tf_summarizer.data.pieces import CUT_RULES
from tf_summarizer.data.prompts import AFTER_REQUEST, BEFORE_REQUEST
from tf_summarizer.decoding.drafts import Drafts
from tf_summarizer.decoding.rules import is_end
from tf_summarizer.decoding.searcher import unpadded
from tf_summarizer.decoding.selection import windows
from tf_summarizer.errors import InputError
from tf_summarizer.exporting import sentences
from tf_summarizer.exporting.passages import GraphSelector, GraphTopics
from tf_summarizer.exporting.text import GraphTokenizer
from tf_summarizer.families.draft_refine.engine import DraftRefineEngine
from tf_summarizer.families.extractive.engine import ExtractiveEngine
from tf_summarizer.families.generation import GeneratingTask
from tf_summarizer.families.task import Task
from tf_summarizer.inference.summarizer import Summarizer
from tf_summarizer.passages.excerpts import selector_of
from tf_summarizer.passages.topics import Topics
from tf_summarizer.runtime.startup import without_collection
from tf_summarizer.runtime.storage import new_folder

_TEXT, _REQUEST = (tf.TensorSpec([None], tf.string, name=name) for name in ("text", "request"))
# From texts and their requests, which may be empty, to summaries, whether each was cut, and unread tokens.
Summarize = Callable[[tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor, tf.Tensor]]
_TOO_LONG = "A request is too long for the model, and a request is never cut."


def _refusing(is_wrong: tf.Tensor, reason: str, value: tf.Tensor) -> tf.Tensor:
    """`value`, unless any row is wrong."""
    with tf.control_dependencies([tf.debugging.Assert(~tf.reduce_any(is_wrong), [reason])]):
        return tf.identity(value)


def _signature(summarize: Summarize, needs_request: bool | None) -> Callable[..., dict[str, tf.Tensor]]:
    """An empty document keeps its place, and a batch of none is no error."""

    def serve(text: tf.Tensor, request: tf.Tensor) -> dict[str, tf.Tensor]:
        text = sentences.clean(text)
        request, is_empty = sentences.clean(request), text == ""
        if needs_request:
            text = _refusing(~is_empty & (request == ""), "A row has no request.", text)
        stand_ins = tf.pad(
            tf.where(is_empty, "-", text), [[0, tf.cast(tf.size(text) == 0, tf.int32)]], constant_values="-"
        )
        summary, capped, unread = (
            each[: tf.size(text)]
            for each in summarize(stand_ins, tf.concat([request, [""]], 0)[: tf.size(stand_ins)])
        )
        return {
            "summary": tf.where(is_empty, "", summary),
            "stop_reason": tf.where(is_empty, "empty_document", tf.where(capped, "max_length", "end")),
            "unread_tokens": tf.where(is_empty, 0, tf.cast(unread, tf.int32)),
        }

    if needs_request is None:  # it was trained with none
        return tf.function(
            lambda text: serve(text, tf.zeros_like(text)), input_signature=[_TEXT], autograph=False
        )
    return tf.function(serve, input_signature=[_TEXT, _REQUEST], autograph=False)


def _whole_sources(
    task: Task, tokenizer: GraphTokenizer, texts: tf.Tensor
) -> tuple[tf.RaggedTensor, tf.Tensor]:
    opening, closing = task.tokenizer.opening, task.tokenizer.closing
    ids, room = (
        tokenizer.split(task.prompter.template.removesuffix(DOCUMENT) + texts),
        task.source_length - len(opening + closing),
    )
    return sentences.between_markers(ids[:, :room], opening, closing), tf.maximum(ids.row_lengths() - room, 0)


def _marked_sources(
    task: Task, tokenizer: GraphTokenizer, texts: tf.Tensor
) -> tuple[tf.RaggedTensor, tf.Tensor]:
    opening, closing, limit = (
        task.tokenizer.opening[0],
        task.tokenizer.closing[-1],
        task.source_length,
    )

    def source(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        ids = sentences.between_markers(
            tokenizer.split(sentences.split_roughly(text)), [opening], [closing]
        ).values
        rest = ids[limit - 1 :]
        unread = tf.reduce_sum(tf.cast((rest != opening) & (rest != closing), tf.int32))
        return tf.concat([ids[: tf.minimum(tf.size(ids), limit) - 1], [closing]], 0), unread

    return tf.map_fn(source, texts, fn_output_signature=(tf.RaggedTensorSpec([None], tf.int32, 0), tf.int32))


def _writer(task: GeneratingTask, summarizer: Summarizer, module: tf.Module) -> Summarize:
    decode = dataclasses.replace(summarizer.config.decode, xla=False, precision="float32")
    ranker = summarizer.active_ranker
    decode = decode if ranker else decode.unranked()
    selects = decode.long_documents == "select" and not summarizer.stats.summary_chances
    refusals = {
        "sampling": (decode.samples, "decode.temperature=0 --set decode.top_k=0 --set decode.top_p=1"),
        "long documents": (
            decode.long_documents != "truncate" and not selects,
            "decode.long_documents=truncate",
        ),
        "trimming to a whole sentence": (decode.whole_sentences, "decode.whole_sentences=false"),
    }
    for what, (is_on, fix) in refusals.items():
        if is_on:
            raise InputError(
                f"This run's way of handling {what} needs Python, which a SavedModel lacks. Add --set {fix}."
            )
    module.target_tokenizer = (
        module.tokenizer if task.pretrained.target is None else GraphTokenizer(task.target_tokenizer)
    )
    if selects:
        # Without a learned one, a row with a request has another selector than a row without.
        stats = summarizer.stats
        is_mixed = stats.needs_request is False and not stats.selector
        kinds = (False, True) if is_mixed else (bool(stats.needs_request),)
        module.selectors = [GraphSelector(selector_of(stats, has_request)) for has_request in kinds]
        module.topics = GraphTopics(Topics(**stats.topics)) if stats.topics else None
    read = _marked_sources if task.spec.marks_sentences else _whole_sources

    def detokenize(tokens: tf.Tensor, texts: tf.Tensor) -> tf.Tensor:
        return module.target_tokenizer.decode(
            tf.where(is_end(tokens, task.special_tokens), -1, tokens), texts
        )

    def token_counts(pieces: tf.Tensor) -> tf.Tensor:
        pieces = tf.strings.regex_replace(pieces, " +$", "")
        counts = tf.cast(module.tokenizer.split(" " + pieces).row_lengths(), tf.int32)
        if not task.spec.marks_sentences:
            return counts
        return counts + 2 * tf.map_fn(
            lambda piece: tf.size(sentences.split_roughly(piece)), pieces, fn_output_signature=tf.int32
        )

    def excerpt(row: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, tf.Tensor]:
        text, request, opening = row
        on_topic, off_topic = None, tf.constant(0)
        if module.topics:
            pieces = sentences.cut(text, CUT_RULES)
            is_kept = module.topics.is_about(request, pieces)
            off_topic = tf.reduce_sum(tf.where(is_kept, 0, token_counts(pieces)))
            on_topic = tf.boolean_mask(pieces, is_kept)
            text = sentences.clean(tf.strings.reduce_join(on_topic))
        ids, unread = read(task, module.tokenizer, tf.stack([opening, opening + text]))
        room = tf.maximum(task.source_length - tf.size(ids[0]), 1)

        def excess_of(part: tf.Tensor) -> tf.Tensor:
            return tf.cast(read(task, module.tokenizer, (opening + part)[None])[1][0], tf.int32)

        def select(selector: GraphSelector) -> tuple[tf.Tensor, tf.Tensor]:
            pieces = sentences.cut(text, CUT_RULES) if on_topic is None else on_topic
            return selector.excerpt(pieces, request, room, token_counts, excess_of)

        ways = [functools.partial(select, each) for each in module.selectors]
        way = tf.where(unread[1] == 0, 0, tf.where(request == "", 1, len(ways)))
        part, left_out = tf.switch_case(way, [lambda: (text, tf.constant(0)), *ways])
        return part, off_topic + left_out

    def summarize(texts: tf.Tensor, requests: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        openings, left_out = tf.where(requests == "", "", BEFORE_REQUEST + requests + AFTER_REQUEST), 0
        if summarizer.stats.needs_request is not None:
            texts = _refusing(read(task, module.tokenizer, openings)[1] > 0, _TOO_LONG, texts)
        if selects:
            texts, left_out = tf.map_fn(
                excerpt, (texts, requests, openings), fn_output_signature=(tf.string, tf.int32)
            )
        ids, unread = read(task, module.tokenizer, openings + texts)
        source, lengths = ids.to_tensor(-1), tf.cast(ids.row_lengths(), tf.int32)
        tokens, likelihoods, capped = task.searcher.drafts(source, lengths, tf.zeros_like(lengths), decode)
        best = tf.zeros_like(lengths)
        if ranker:
            flat = tf.reshape(tokens, [-1, tokens.shape[2]])
            drafts = tf.reshape(
                detokenize(flat, tf.repeat(texts, decode.candidates)), [-1, decode.candidates]
            )
            best, _ = ranker.choose(Drafts(texts, drafts, likelihoods, capped))
        tokens, capped = (
            unpadded(tf.gather(tokens, best, batch_dims=1)),
            tf.gather(capped, best, batch_dims=1),
        )
        if isinstance(summarizer.engine, DraftRefineEngine):
            tokens = summarizer.engine.refined_ids(source, tokens, decode)
        summaries = detokenize(tokens, texts)
        if decode.no_repeat_sentences:
            summaries = tf.map_fn(sentences.without_repeats, summaries)
        return summaries, capped, tf.cast(unread, tf.int32) + left_out

    return summarize


def _extractor(
    task: Task, summarizer: Summarizer, tokenizer: GraphTokenizer, split: Callable[[tf.Tensor], tf.Tensor]
) -> Summarize:
    decode = summarizer.config.decode
    selector = cast(ExtractiveEngine, summarizer.engine)
    choose, markers = (
        selector.chooser(decode),
        (task.tokenizer.opening[:1], task.tokenizer.closing[-1:]),
    )

    def extract(row: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        parts, asked = split(row[0]), tf.concat([tokenizer.split(row[1][None]).values, markers[1]], 0)
        request = asked[: tf.where(row[1] == "", 0, tf.size(asked))]
        limit = task.source_length - tf.size(request)
        limit = _refusing(tf.size(request) > limit, _TOO_LONG, limit)
        ids = tokenizer.split(parts)
        rows = sentences.between_markers(ids[:, : limit // 2 - 2], *markers)
        firsts, lasts, owners = windows(tf.cast(rows.row_lengths(), tf.int32), limit)
        if decode.long_documents == "truncate":
            firsts, owners = firsts[:1], tf.zeros_like(owners)

        def vectors_of(number: tf.Tensor) -> tf.Tensor:
            first, last = firsts[number], lasts[number]
            vectors = selector.read(
                tf.concat([request, rows.values[rows.row_splits[first] : rows.row_splits[last]]], 0)[None]
            )[0]
            return tf.ensure_shape(
                tf.boolean_mask(vectors, owners[first:last] == number), [None, task.model.width]
            )

        spec = tf.RaggedTensorSpec([None, task.model.width], tf.float32, 0)
        vectors = tf.map_fn(
            vectors_of, tf.range(tf.size(firsts)), fn_output_signature=spec, parallel_iterations=1
        ).values
        count = tf.shape(vectors)[0]
        words = sentences.words(parts[:count])
        indices, _ = choose(vectors, words.values, words.row_lengths(), decode.num_sentences)
        unread = tf.size(ids.values) - tf.cast(rows.row_splits[count], tf.int32) + 2 * count
        return tf.strings.reduce_join(tf.gather(parts, indices), separator="\n"), unread

    def summarize(texts: tf.Tensor, requests: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        summaries, unread = tf.map_fn(extract, (texts, requests), fn_output_signature=(tf.string, tf.int32))
        return summaries, tf.zeros_like(texts, tf.bool), unread

    return summarize


def _next_version(out: Path) -> Path:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Choose a folder.")
    versions = [int(entry.name) for entry in out.glob("*") if entry.name.isdecimal()]
    return out / str(max(versions, default=0) + 1)


def write_savedmodel(task: Task, summarizer: Summarizer, out: Path) -> Path:
    """Writes `out/1`, or the next number, which is the layout that TensorFlow Serving watches."""
    if summarizer.config.decode.words:
        raise InputError("A SavedModel cannot count words, which needs Python. Add --set decode.words=None.")
    module, path = tf.Module(), _next_version(out)
    module.tokenizer = GraphTokenizer(task.tokenizer)
    module.weights = [variable.value for variable in task.model.weights]
    if task.options.writes_text:
        summarizers = {"serving_default": _writer(cast(GeneratingTask, task), summarizer, module)}
    else:
        splits = {"serving_default": sentences.split_roughly, "from_lines": sentences.lines}
        summarizers = {
            name: _extractor(task, summarizer, module.tokenizer, split) for name, split in splits.items()
        }
    with new_folder(path) as folder, without_collection():
        signatures = {
            name: _signature(summarize, summarizer.stats.needs_request)
            for name, summarize in summarizers.items()
        }
        try:
            tf.saved_model.save(
                module,
                str(folder),
                signatures,
                tf.saved_model.SaveOptions(experimental_custom_gradients=False),
            )
        except tf.errors.OpError as error:
            raise OSError(" ".join(error.message.split())[-200:]) from error
    return path

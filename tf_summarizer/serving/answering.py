"""From a request's instances to their results."""

from tf_summarizer.data.corpus import stream
from tf_summarizer.data.reading import ReadReport
from tf_summarizer.inference.offsets import in_original
from tf_summarizer.inference.summarizer import Summarizer
from tf_summarizer.results import Result
from tf_summarizer.serving.protocol import Instance


def answer(summarizer: Summarizer, instances: list[Instance]) -> list[Result]:
    texts = [instance["document"] for instance in instances]
    records = stream([(text, "") for text in texts], summarizer.config, ReadReport(), need_target=False)
    asked = [
        own
        for record, instance in zip(records, instances, strict=True)
        for own in summarizer.with_requests([record], instance.get("request") or None)
    ]
    return list(map(in_original, summarizer.summarize(asked), texts))

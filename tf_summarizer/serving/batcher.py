"""Running the documents of concurrent requests through the model together."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence

from tf_summarizer.results import Result
from tf_summarizer.serving.protocol import MOST_BYTES, MOST_DOCUMENTS, Instance, Refusal

MOST_WAITING, MOST_WAITING_CHARACTERS = 256, 16 * MOST_BYTES  # the first counts documents
_Request = tuple[Sequence[Instance], "asyncio.Future[Sequence[Result]]"]


def _fit(requests: Sequence[Sequence[Instance]], documents: int, characters: int) -> bool:
    lengths = [sum(map(len, instance.values())) for own in requests for instance in own]
    return len(lengths) <= documents and sum(lengths) <= characters


class Batcher:
    """A batch is whatever arrived while the last one ran, so a lone request waits for nothing."""

    def __init__(self, summarize: Callable[[list[Instance]], Sequence[Result]]) -> None:
        self._summarize = summarize
        self._waiting: deque[_Request] = deque()
        self._worker: asyncio.Task | None = None

    async def results(self, documents: Sequence[Instance]) -> Sequence[Result]:
        if not _fit([documents, *(own for own, _ in self._waiting)], MOST_WAITING, MOST_WAITING_CHARACTERS):
            raise Refusal(429, "The queue is full. Try again later.")
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((documents, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await future

    async def _work(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft()]
            while self._waiting and _fit(
                [own for own, _ in (*batch, self._waiting[0])], MOST_DOCUMENTS, MOST_BYTES
            ):
                batch.append(self._waiting.popleft())
            await self._answer(batch)

    async def _answer(self, batch: Sequence[_Request]) -> None:
        try:
            results = iter(
                await asyncio.to_thread(self._summarize, [text for own, _ in batch for text in own])
            )
        except Exception as error:  # noqa: BLE001  (it is raised in the request that caused it)
            if len(batch) > 1:  # one request must not fail its neighbours
                for request in batch:
                    await self._answer([request])
            elif not batch[0][1].done():
                batch[0][1].set_exception(error)
            return
        for own, future in batch:
            found = [next(results) for _ in own]
            if not future.done():
                future.set_result(found)

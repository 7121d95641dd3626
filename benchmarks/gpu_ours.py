"""tf_summarizer's side of `benchmarks.gpu`: a whole run with the device's defaults, and then a search."""

import json
import math
import sys
import tempfile
import time
from collections.abc import Mapping
from typing import Any
from unittest import mock

import numpy as np

import tf_summarizer as tfs
from benchmarks import workload
from benchmarks.ours import DECODE, matrix_flops
from tf_summarizer.config import CausalLM, Config, Data, Decode, Monitor, Seq2Seq, Train
from tf_summarizer.fitting import fit
from tf_summarizer.pretrained.fetching import kind_of
from tf_summarizer.runtime.startup import start_tensorflow


class Clock(tfs.Callback):
    """A row is logged at each epoch's end, once the device has finished it."""

    def __init__(self, steps_per_epoch: int) -> None:
        self.steps_per_epoch, self.times = steps_per_epoch, list[float]()

    def on_log(self, step: int, metrics: Mapping[str, Any]) -> None:
        if step % self.steps_per_epoch == 0:
            self.times.append(time.time())


def _config(job: workload.GpuJob, steps_per_epoch: int) -> Config:
    is_causal = kind_of(job.model) != "encoder_decoder"
    search = DECODE | {"min_length": workload.NEW_TOKENS, "no_repeat_ngram_size": 0}
    return Config(
        model=CausalLM(pretrained=job.model, lora_rank=workload.RANK)
        if is_causal
        else Seq2Seq(pretrained=job.model),
        data=Data(
            train=str(workload.data_file(job.data, "train")),
            validation=str(workload.data_file(job.data, "val")),
            max_source_length=workload.MAX_SOURCE,
            max_target_length=workload.MAX_TARGET,
            extend_vocabulary=False,
            long_documents="truncate",
        ),
        train=Train(batch_size=job.batch, epochs=job.epochs, log_every=steps_per_epoch, eval_every=10**9),
        monitor=Monitor(bertscore_model=None, max_examples=None),
        decode=Decode(**search, batch_size=job.batch, precision="auto", no_repeat_sentences=False),
    )


def _peak_flops(dtype: Any, size: int) -> float:
    import tensorflow as tf

    matrix, multiply = tf.cast(tf.random.normal([size, size]), dtype), tf.function(tf.matmul)
    float(multiply(matrix, matrix)[0, 0])
    started = time.perf_counter()
    for _ in range(50):
        product = multiply(matrix, matrix)
    float(product[0, 0])
    return 50 * 2 * size**3 / (time.perf_counter() - started)


def main(job: workload.GpuJob) -> None:
    start_tensorflow()
    import tensorflow as tf

    from tf_summarizer.fitting.device_checks import facts
    from tf_summarizer.runtime.hardware import compute_dtype
    from tf_summarizer.runtime.placement import has_gpu

    records = workload.rows(job.data, "train")
    clock = Clock(math.ceil(len(records) / job.batch))
    # The peer does not score its starting model, so neither do we here.
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("tf_summarizer.fitting.training_run.score_start"),
    ):
        fit.train(_config(job, clock.steps_per_epoch), folder, callbacks=[clock])
        finished_at = time.time()
        used = (
            tf.config.experimental.get_memory_info("GPU:0")["peak"] >> 20
            if has_gpu()
            else workload.peak_mib()
        )
        run = tfs.load_run(folder)
    documents, dtype = [row["document"] for row in workload.rows(job.data, "val")], compute_dtype("auto")
    source, target = np.array(
        [(len(each["source"]), len(each["target"]) - 1) for each in run.task.encode(records)]
    ).T
    workload.report(
        epochs_ended_at=clock.times,
        finished_at=finished_at,
        device_mib=used,
        search_seconds=workload.second_time(lambda: run.summarize(documents)),
        tokens=int(source.sum() + target.sum()),
        flops=matrix_flops(run.model, source, target),
        peak_flops=_peak_flops(dtype, 8192 if has_gpu() else 512),
        setup=", ".join([dtype.name, *(f"{name} {value}" for name, value in facts().items())]),
    )


if __name__ == "__main__":
    main(workload.GpuJob(**json.loads(sys.argv[1])))

"""Running the train command in a real process that meets a fault at a chosen point."""

import multiprocessing
import os
import signal
import subprocess
import time

from tests import support
from tf_summarizer.config.plain import from_plain, to_plain


def _send(number):
    os.kill(os.getpid(), number)


def _before_call(owner, name, count, action):
    original, calls = getattr(owner, name), []

    def wrapper(*arguments, **keywords):
        calls.append(None)
        if len(calls) == count:
            action()
        return original(*arguments, **keywords)

    setattr(owner, name, wrapper)


def _limit_file_size(on_excess):
    import resource

    signal.signal(signal.SIGXFSZ, on_excess)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))


def _interrupt_twice_in_a_long_call():
    import tensorflow as tf

    subprocess.Popen(f"sleep 2; kill -INT {os.getpid()}; sleep 0.3; kill -INT {os.getpid()}", shell=True)
    # Python's own signal handlers cannot run until this call returns, which is never.
    tf.function(
        lambda: tf.while_loop(lambda count: count >= 0, lambda count: [count + 1], [0.0]), autograph=False
    )()


ACTIONS = {
    "kill": lambda: _send(signal.SIGKILL),
    "term": lambda: _send(signal.SIGTERM),
    "interrupt": lambda: _send(signal.SIGINT),
    "interrupt twice": _interrupt_twice_in_a_long_call,
    "die in mid-write": lambda: _limit_file_size(signal.SIG_DFL),
    "fill the disk": lambda: _limit_file_size(signal.SIG_IGN),
    "hang": lambda: time.sleep(120),
}


def _main(plain, run, fault, environment, output):
    from tf_summarizer.cli import train
    from tf_summarizer.cli.running import exit_with
    from tf_summarizer.inference.summarizer import Summarizer
    from tf_summarizer.runtime import storage
    from tf_summarizer.training.checkpoints import Checkpoints
    from tf_summarizer.training.step import TrainStep

    os.environ.update(environment)
    support.apply_optimizer_setting()
    with open(output, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    storage.RETRY_WAITS = (0, 0, 0)
    points = {
        "update": (TrainStep, "__call__"),
        "trace": (TrainStep, "_update"),
        "evaluation": (Summarizer, "summarize"),
        "save": (Checkpoints, "save"),
        "best": (Checkpoints, "save_best"),
    }
    if fault:
        action, point, count = fault
        _before_call(*points[point], count, ACTIONS[action])
    train.load_config = lambda *_: from_plain(plain)
    exit_with(train.main, ["--run-dir", run])


class Training:
    """`fault` is (action, point, count): it happens when this process reaches the point that often."""

    def __init__(self, config, run, fault=None, name="output", **environment):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tests.preload"])
        self._output = run.with_name(f"{run.name}.{name}")
        environment["TF_SUMMARIZER_CACHE"] = os.environ["TF_SUMMARIZER_CACHE"]
        arguments = (to_plain(config), str(run), fault, environment, self._output)
        self.process = context.Process(target=_main, args=arguments, daemon=True)
        self.process.start()

    def wait(self, seconds=240):
        """The exit code, which is minus the signal's number for a killed process."""
        self.process.join(seconds)
        if self.process.is_alive():
            self.process.kill()
            raise TimeoutError(self.output)
        return self.process.exitcode

    @property
    def output(self):
        return self._output.read_text()

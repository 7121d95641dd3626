"""Imported once by the fork server, so that each real process in the tests starts at once."""

from tf_summarizer.runtime.startup import start_tensorflow

start_tensorflow()

from tests.support import example_family  # noqa: E402
from tf_summarizer.evaluation.rouge import rouge  # noqa: E402
from tf_summarizer.fitting import training_run  # noqa: E402, F401
from tf_summarizer.runs import api  # noqa: E402, F401

example_family()
rouge("warm", ["up"])

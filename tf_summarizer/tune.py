"""`python -m tf_summarizer.tune`"""

from tf_summarizer.cli.running import exit_with
from tf_summarizer.cli.tune import main

if __name__ == "__main__":
    exit_with(main)

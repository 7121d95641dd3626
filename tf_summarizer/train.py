"""`python -m tf_summarizer.train`"""

from tf_summarizer.cli.running import exit_with
from tf_summarizer.cli.train import main

if __name__ == "__main__":
    exit_with(main)

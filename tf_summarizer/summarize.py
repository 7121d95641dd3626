"""`python -m tf_summarizer.summarize`"""

from tf_summarizer.cli.running import exit_with
from tf_summarizer.cli.summarize import main

if __name__ == "__main__":
    exit_with(main)

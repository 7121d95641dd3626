"""`python -m tf_summarizer.report`"""

from tf_summarizer.cli.report import main
from tf_summarizer.cli.running import exit_with

if __name__ == "__main__":
    exit_with(main)

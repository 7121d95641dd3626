"""`python -m tf_summarizer.evaluate`"""

from tf_summarizer.cli.evaluate import main
from tf_summarizer.cli.running import exit_with

if __name__ == "__main__":
    exit_with(main)

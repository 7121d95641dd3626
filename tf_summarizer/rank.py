"""`python -m tf_summarizer.rank`"""

from tf_summarizer.cli.rank import main
from tf_summarizer.cli.running import exit_with

if __name__ == "__main__":
    exit_with(main)

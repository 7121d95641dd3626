"""`python -m tf_summarizer.init`"""

from tf_summarizer.cli.init import main
from tf_summarizer.cli.running import exit_with

if __name__ == "__main__":
    exit_with(main)

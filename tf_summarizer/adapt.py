"""`python -m tf_summarizer.adapt`"""

from tf_summarizer.cli.adapt import main
from tf_summarizer.cli.running import exit_with

if __name__ == "__main__":
    exit_with(main)

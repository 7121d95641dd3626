"""`python -m tf_summarizer.export`"""

from tf_summarizer.cli.export import main
from tf_summarizer.cli.running import exit_with

if __name__ == "__main__":
    exit_with(main)

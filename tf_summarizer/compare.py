"""`python -m tf_summarizer.compare`"""

from tf_summarizer.cli.compare import main
from tf_summarizer.cli.running import exit_with

if __name__ == "__main__":
    exit_with(main)

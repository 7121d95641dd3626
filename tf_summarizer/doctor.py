"""`python -m tf_summarizer.doctor`"""

from tf_summarizer.cli.doctor import main
from tf_summarizer.cli.running import exit_with

if __name__ == "__main__":
    exit_with(main)

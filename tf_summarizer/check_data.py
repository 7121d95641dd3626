"""`python -m tf_summarizer.check_data`"""

from tf_summarizer.cli.check_data import main
from tf_summarizer.cli.running import exit_with

if __name__ == "__main__":
    exit_with(main)

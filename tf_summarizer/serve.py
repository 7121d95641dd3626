"""`python -m tf_summarizer.serve`"""

from tf_summarizer.cli.running import exit_with
from tf_summarizer.cli.serve import main

if __name__ == "__main__":
    exit_with(main)

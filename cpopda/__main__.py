"""Run the command line as ``python -m cpopda``."""

import sys

from cpopda.cli.main import main

if __name__ == "__main__":
    sys.exit(main())

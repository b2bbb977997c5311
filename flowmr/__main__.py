"""`python -m flowmr`."""

import sys

from flowmr.cli.main import main

if __name__ == "__main__":
    sys.exit(main())

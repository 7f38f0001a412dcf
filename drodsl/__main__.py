"""`python -m drodsl`."""

import sys

from drodsl.ui.cli import main

if __name__ == "__main__":
    sys.exit(main())

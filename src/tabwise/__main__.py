"""`python -m tabwise`, the same as the `tabwise` command."""

import sys

from tabwise.cli import main

if __name__ == "__main__":
    sys.exit(main())

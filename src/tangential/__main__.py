"""`python -m tangential`."""

import sys

from tangential._cli import main

if __name__ == "__main__":
    sys.exit(main())

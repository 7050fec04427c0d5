"""The same as `aml benchmark`."""

import sys

from aml.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["benchmark", *sys.argv[1:]]))

"""The same as `aml run`."""

import sys

from aml.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))

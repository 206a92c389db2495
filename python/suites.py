"""What `warpsmith grade` and `audit` run, and `test` and `bench` for a public suite or a sweep."""

import sys

from warpsmith._suites.cli import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

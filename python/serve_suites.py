"""What is started to run a suite's code. warpsmith/_suites/running/serving.py has the arguments."""

import sys

from warpsmith._suites.running.serving import main

if __name__ == "__main__":
    del sys.path[0]  # This folder's other modules are not the suite's.
    sys.exit(main(sys.argv[1:]))

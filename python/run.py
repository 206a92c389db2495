"""What `warpsmith run` runs."""

import sys

from warpsmith._run import main

if __name__ == "__main__":
    del sys.path[0]  # This folder's other modules are not the program's.
    main(sys.argv[1:])

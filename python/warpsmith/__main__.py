"""The installed `warpsmith` command, and `python -m warpsmith`."""

import os
import signal
import sys

from warpsmith._installation import nvcc_environment, program


def main() -> None:
    """Becomes the compiled program, whose workers then run in this Python."""
    if not os.environ.get("WARPSMITH_PYTHON"):
        os.environ["WARPSMITH_PYTHON"] = sys.executable
    os.environ.update(nvcc_environment())
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        path = str(program())
        os.execv(path, [path, *sys.argv[1:]])
    except OSError as error:
        print(f"warpsmith: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()

"""What the judge starts for code in Python: `python serve.py LIBRARY [triton]`."""

import sys

from warpsmith._judge.worker import serve

if __name__ == "__main__":
    sys.exit(serve(sys.argv[1], for_triton=sys.argv[2:] == ["triton"]))

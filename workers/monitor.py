"""The same as `stream-rec worker monitor`, with the same options."""

import sys

from stream_rec.cli import main

if __name__ == "__main__":
    main(["worker", "monitor", *sys.argv[1:]])

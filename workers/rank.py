"""The same as `stream-rec worker rank`, with the same options."""

import sys

from stream_rec.cli import main

if __name__ == "__main__":
    main(["worker", "rank", *sys.argv[1:]])

"""The same as `stream-rec worker train`, with the same options."""

import sys

from stream_rec.cli import main

if __name__ == "__main__":
    main(["worker", "train", *sys.argv[1:]])

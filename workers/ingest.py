"""The same as `stream-rec worker ingest`, with the same options."""

import sys

from stream_rec.cli import main

if __name__ == "__main__":
    main(["worker", "ingest", *sys.argv[1:]])

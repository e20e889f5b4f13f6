"""The same as `stream-rec worker ingest`, with the same options."""

import sys

from stream_rec.cli import main

if __name__ == "__main__":
    sys.argv[1:1] = ["worker", "ingest"]
    main()

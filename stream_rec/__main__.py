"""`python -m stream_rec` is the `stream-rec` command."""

from stream_rec.cli import main

if __name__ == "__main__":
    main()

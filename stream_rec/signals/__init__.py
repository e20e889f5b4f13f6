"""From events to weighted signals, profiles and the deltas of the shared counts. No I/O."""

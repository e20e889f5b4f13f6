"""The way of a batch of events into Redis, which ingest and `import` share."""

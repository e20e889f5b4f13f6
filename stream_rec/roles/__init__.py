"""The five kinds of process. Each has a `worker` module, and none imports another."""

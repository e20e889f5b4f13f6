"""The store and the engine put together."""

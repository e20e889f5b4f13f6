"""What the roles share: the engine and the store put together."""

"""The item vectors: how they are fitted, and how a user is folded in."""

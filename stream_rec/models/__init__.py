"""The evidence that ranking draws on: counts, factors and content. Arrays only."""

"""The language of filters and rules. The client reads it too, so it needs only the standard library."""

"""Keeps the cached lists current."""

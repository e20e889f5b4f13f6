"""Writes the metrics and alerts topics."""

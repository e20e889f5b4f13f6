"""Measurements, run with `make bench`. They are no part of the tests."""

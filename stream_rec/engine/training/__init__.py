"""Fitting a model from the profiles. No I/O."""

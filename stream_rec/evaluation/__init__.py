"""Offline comparison of models on a log, through the code that serves them."""

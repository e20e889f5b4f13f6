"""The demo: a simulated audience or a replayed log, on the whole system in a scratch folder."""

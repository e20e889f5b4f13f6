"""Answering apps: lists from the cache or ranked on the spot, paging, and writes. It knows no HTTP."""

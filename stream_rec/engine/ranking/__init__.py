"""Candidates, filters, the blend, diversity and explanations. No I/O."""

"""What is on the wire: events, items, users, lists and the names of counters."""

"""Values in Confluent's framing: a zero byte, the id of a schema in a registry, then the encoded record."""

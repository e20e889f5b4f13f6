"""How the first records of a topic or a file would be read, and a mapping for them. Nothing is changed."""

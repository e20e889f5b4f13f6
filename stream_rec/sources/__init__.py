"""From outside records, in topics or files, to the schema."""

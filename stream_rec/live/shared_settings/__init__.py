"""The live settings: one record in Redis that every role follows, with a copy in Kafka for rebuilds."""

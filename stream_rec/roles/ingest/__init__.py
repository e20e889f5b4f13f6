"""From Kafka to Redis, each record exactly once. The only code that knows Faust."""

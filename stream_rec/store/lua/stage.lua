-- Add a field to a snapshot being written, which never exists without a lifetime.
-- KEYS: the staged snapshot. ARGV: field, value, lifetime in seconds.
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[3])

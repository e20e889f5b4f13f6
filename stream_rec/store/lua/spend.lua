-- Add to a debt of CPU time that all workers share, and that is paid off as time passes.
-- KEYS: the debt. ARGV: CPU seconds spent, CPU seconds allowed a second, seconds of allowance that can be
-- saved up, the key's lifetime in seconds. Returns the µs until it is paid off.
local time, rate = redis.call('TIME'), tonumber(ARGV[2])
local now = time[1] + time[2] / 1e6
local stored = redis.call('HMGET', KEYS[1], 'seconds', 'at')
local left = (stored[1] or 0) - math.max(now - (stored[2] or now), 0) * rate
local debt = math.max(left, -ARGV[3] * rate) + ARGV[1]
redis.call('HSET', KEYS[1], 'seconds', debt, 'at', now)
redis.call('EXPIRE', KEYS[1], ARGV[4])
return math.min(math.max(debt / rate, 0), ARGV[4]) * 1e6

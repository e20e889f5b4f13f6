-- Copy a shard's profiles, and say how far its journal had come at that moment.
-- KEYS: the state, then the heads and their copy, then the pieces and their copy. ARGV: lifetime in seconds.
for i = 2, 4, 2 do
  redis.call('UNLINK', KEYS[i + 1])
  redis.call('COPY', KEYS[i], KEYS[i + 1])
  redis.call('EXPIRE', KEYS[i + 1], ARGV[1])
end
local position = redis.call('HMGET', KEYS[1], 'last', 'written')
return { position[1] or '0-0', position[2] or '0', redis.call('HLEN', KEYS[3]) }

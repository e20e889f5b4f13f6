-- Add counts to others in one hash, and delete them. KEYS: the hash. ARGV: pairs of a field and its heir.
for i = 1, #ARGV, 2 do
  local count = redis.call('HGET', KEYS[1], ARGV[i])
  if count then
    redis.call('HINCRBY', KEYS[1], ARGV[i + 1], count)
    redis.call('HDEL', KEYS[1], ARGV[i])
  end
end

-- Swap the live model with a kept one, and freeze. Returns 0 if either is no longer what the caller saw.
-- KEYS: the live model, the kept one, the controls, the kept versions, where the replaced model goes.
-- ARGV: the live model's token, its version, the kept one's version.
if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] or redis.call('EXISTS', KEYS[2]) == 0 then
  return 0
end
redis.call('RENAME', KEYS[1], KEYS[5])
redis.call('RENAME', KEYS[2], KEYS[1])
redis.call('HSET', KEYS[3], 'frozen', 1)
redis.call('HSET', KEYS[4], ARGV[2], 'kept')
redis.call('HDEL', KEYS[4], ARGV[3])
for _, version in ipairs(redis.call('HKEYS', KEYS[4])) do
  if tonumber(version) > tonumber(ARGV[3]) and tonumber(version) <= tonumber(ARGV[2]) then
    redis.call('HSET', KEYS[4], version, 'undone')
  end
end
return 1

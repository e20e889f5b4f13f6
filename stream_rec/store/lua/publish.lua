-- Swap in a snapshot, if all of it was staged and the one it follows is still the live one.
-- KEYS: the snapshot, the staged one. ARGV: the token of the one it follows or '', the number of fields.
if (redis.call('HGET', KEYS[1], 'token') or '') ~= ARGV[1] or redis.call('HLEN', KEYS[2]) ~= tonumber(ARGV[2]) then
  redis.call('DEL', KEYS[2])
  return 0
end
redis.call('RENAME', KEYS[2], KEYS[1])
redis.call('PERSIST', KEYS[1])
return 1

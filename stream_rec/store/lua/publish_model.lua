-- Make a staged model the live one, and keep the one that it replaces. Returns 'ok', or why not.
-- KEYS: the live model, the staged one, the lease, the controls, the kept versions, where the replaced
-- model goes, and then each version to drop.
-- ARGV: the replaced model's token or '', its version, the number of staged fields, the lease's token,
-- '1' to publish even while frozen, the request for a reset that this answers, then each version to drop.
local refusal = (redis.call('GET', KEYS[3]) ~= ARGV[4] and 'lease')
  or (ARGV[5] ~= '1' and redis.call('HEXISTS', KEYS[4], 'frozen') == 1 and 'frozen')
  or ((redis.call('HGET', KEYS[1], 'token') or '') ~= ARGV[1] and 'replaced')
  or (redis.call('HLEN', KEYS[2]) ~= tonumber(ARGV[3]) and 'incomplete')
if refusal then
  redis.call('DEL', KEYS[2])
  return refusal
end
if ARGV[1] ~= '' then
  redis.call('RENAME', KEYS[1], KEYS[6])
  redis.call('HSET', KEYS[5], ARGV[2], 'kept')
end
redis.call('RENAME', KEYS[2], KEYS[1])
redis.call('PERSIST', KEYS[1])
for i = 7, #KEYS do
  redis.call('DEL', KEYS[i])
  redis.call('HDEL', KEYS[5], ARGV[i])
end
if redis.call('HGET', KEYS[4], 'reset') == ARGV[6] then
  redis.call('HDEL', KEYS[4], 'reset')
end
return 'ok'

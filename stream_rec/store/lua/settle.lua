-- Close a claim whose lists are written.
-- KEYS: state, stale, claims. ARGV: token, the erasure count at the claim, then the users.
-- If the claim ran out or someone was erased meanwhile, a list just written may be one that should
-- not exist, so the users are queued again.
local held = redis.call('HDEL', KEYS[3], ARGV[1]) == 1
if not held or (redis.call('HGET', KEYS[1], 'erasures') or '') ~= ARGV[2] then
  redis.call('SADD', KEYS[2], unpack(ARGV, 3))
end

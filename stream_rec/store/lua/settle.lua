-- Close a claim whose lists are written, and give them their place in the order of the refresh.
-- KEYS: state, stale, claims, ranked.
-- ARGV: token, the erasure count at the claim, how many users now have a list, a score and the id for each
-- of those, then the other users.
local state, stale, claims, ranked = unpack(KEYS)
local last = 3 + 2 * tonumber(ARGV[3])
local held = redis.call('HDEL', claims, ARGV[1]) == 1
if held and (redis.call('HGET', state, 'erasures') or '') == ARGV[2] then
  if last > 3 then
    redis.call('ZADD', ranked, unpack(ARGV, 4, last))
  end
  return
end

-- The claim ran out or someone was erased meanwhile, so a list just written may be one that should not
-- exist. The users are queued again.
local users = { unpack(ARGV, last + 1) }
for i = 5, last, 2 do
  users[#users + 1] = ARGV[i]
end
redis.call('SADD', stale, unpack(users))

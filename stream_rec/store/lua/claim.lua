-- Take users whose lists need ranking. A claim that is not settled in time goes back to the queue.
-- KEYS: state, heads, accounts, changed, stale, claims, ranked.
-- ARGV: token, most users, seconds to settle, then whom to take: 'queued'; or only the 'changed'; or 'named'
-- and the users, queued or not; or 'oldest' and pairs of a first and a last score in `ranked`.
-- Returns {} or {stamp, erasures, users, oldest waiting event of each (ms, 0 if none), heads, accounts}.
local state, heads, accounts, changed, stale, claims, ranked = unpack(KEYS)
local limit = tonumber(ARGV[2])
local time = redis.call('TIME')
local now = tonumber(time[1])

local open = redis.call('HGETALL', claims)
for i = 1, #open, 2 do
  local deadline, users = cmsgpack.unpack(open[i + 1])
  if deadline < now then
    redis.call('HDEL', claims, open[i])
    redis.call('SADD', stale, unpack(users))
  end
end

local users, since = {}, {}
if ARGV[4] == 'named' then
  users = { unpack(ARGV, 5) }
  for i, score in ipairs(redis.call('ZMSCORE', changed, unpack(users))) do
    since[i] = score or 0
  end
  redis.call('ZREM', changed, unpack(users))
elseif ARGV[4] == 'oldest' then
  for i = 5, #ARGV, 2 do
    for _, user in ipairs(redis.call('ZRANGEBYSCORE', ranked, ARGV[i], ARGV[i + 1], 'LIMIT', 0, limit - #users)) do
      users[#users + 1], since[#since + 1] = user, 0
    end
  end
  if #users > 0 then
    redis.call('ZREM', ranked, unpack(users)) -- so that no other worker takes them; settling puts them back
  end
else
  local popped = redis.call('ZPOPMIN', changed, limit)
  for i = 1, #popped, 2 do
    users[#users + 1], since[#since + 1] = popped[i], popped[i + 1]
  end
  if #users < limit and ARGV[4] == 'queued' then
    for _, user in ipairs(redis.call('SPOP', stale, limit - #users)) do
      users[#users + 1], since[#since + 1] = user, 0
    end
  end
end
if #users == 0 then
  return {}
end

redis.call('HSET', claims, ARGV[1], cmsgpack.pack(now + tonumber(ARGV[3]), users))
return {
  time[1] .. string.format('%06d', time[2]),
  redis.call('HGET', state, 'erasures') or '',
  users,
  since,
  redis.call('HMGET', heads, unpack(users)),
  redis.call('HMGET', accounts, unpack(users)),
}

-- The time in ms, then the score of the oldest list in each tier that has any.
-- KEYS: ranked. ARGV: the span of scores that one tier takes.
local time, span = redis.call('TIME'), tonumber(ARGV[1])
local found, from = { time[1] * 1000 + math.floor(time[2] / 1000) }, 0
while true do
  local score = redis.call('ZRANGEBYSCORE', KEYS[1], from, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
  if not score then
    return found
  end
  found[#found + 1] = tonumber(score)
  from = (math.floor(score / span) + 1) * span
end

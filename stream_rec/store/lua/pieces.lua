-- Read long profiles whole. KEYS: the heads, the pieces. ARGV: the users.
-- Returns for each user the head, or false, followed by as many pieces as the head's ninth byte says.
local profiles = {}
for i, user in ipairs(ARGV) do
  local head, names = redis.call('HGET', KEYS[1], user), {}
  for number = 1, head and string.byte(head, 9) or 0 do
    names[number] = user .. '\255' .. (number - 1)
  end
  profiles[i] = { head, #names > 0 and redis.call('HMGET', KEYS[2], unpack(names)) or {} }
end
return profiles

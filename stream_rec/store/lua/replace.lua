-- Set a string, if it still has the value that the caller read.
-- KEYS: the string, and optionally one for its hash, by which a reader can tell that it has changed.
-- ARGV: that value or '', the new value.
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then
  return 0
end
redis.call('DEL', KEYS[1]) -- a full Redis allows this, and then lets the script finish
redis.call('SET', KEYS[1], ARGV[2])
if KEYS[2] then
  redis.call('SET', KEYS[2], redis.sha1hex(ARGV[2]))
end
return 1

-- Set a shard's profiles of format 1 aside, once, and leave text in their place. A process of that format
-- which wakes up later then fails on its first read, instead of writing where nobody looks.
-- KEYS: the state, the old profiles, where they go, the old accounts, where they go.
if redis.call('TYPE', KEYS[2]).ok ~= 'string' then
  redis.call('HINCRBY', KEYS[1], 'erasures', 1) -- fails any commit that is on its way
  for i = 2, 4, 2 do
    if redis.call('EXISTS', KEYS[i]) == 1 then
      redis.call('RENAME', KEYS[i], KEYS[i + 1])
    end
  end
  redis.call('SET', KEYS[2], 'moved in format 2')
end

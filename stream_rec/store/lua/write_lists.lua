-- Store lists, but never over one made from newer state.
-- KEYS: the lists. ARGV: lifetime in ms, '1' to write only over an existing list, then stamp and value
-- for each key. An empty value deletes. In either encoding, a value's first digits are its stamp.
for i, key in ipairs(KEYS) do
  local stamp, value = ARGV[2 * i + 1], ARGV[2 * i + 2]
  local stored = string.match(redis.call('GETRANGE', key, 0, 23), '%d+')
  if (stored and tonumber(stored) <= tonumber(stamp)) or (not stored and ARGV[2] ~= '1') then
    if value == '' then
      redis.call('DEL', key)
    else
      redis.call('SET', key, value, 'PX', ARGV[1])
    end
  end
end

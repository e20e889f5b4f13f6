-- Add the packed counts in a hash to its totals, and delete them: see feedback.py. KEYS: the hash.
local key, sums, packed = KEYS[1], {}, {}
for _, field in ipairs(redis.call('HKEYS', key)) do
  if string.sub(field, 1, 1) == '|' then
    packed[#packed + 1] = field
    local names, counts = unpack(cmsgpack.unpack(redis.call('HGET', key, field)))
    for i = 1, #names do
      sums[names[i]] = (sums[names[i]] or 0) + counts[i]
    end
  end
end
for name, sum in pairs(sums) do
  redis.call('HINCRBY', key, name, string.format('%d', sum))
end
for _, field in ipairs(packed) do
  redis.call('HDEL', key, field)
end

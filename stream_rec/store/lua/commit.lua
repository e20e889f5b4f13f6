-- Apply one batch to a ledger, whole or not at all. Returns 1, or 0 if what the batch was made from has changed.
-- KEYS: the state, the entries, the journal, then any others that the plan names by number.
-- ARGV: the plan (msgpack), the entries read (msgpack), the journal entry or ''.
local state, entries, journal = KEYS[1], KEYS[2], KEYS[3]
local plan = cmsgpack.unpack(ARGV[1])
local STEP = 2000 -- arguments a call; even, and within what `unpack` can return

-- The offsets are among these, which is what makes each event count once.
for field, expected in pairs(plan.guards) do
  if (redis.call('HGET', state, field) or '') ~= expected then
    return 0
  end
end

-- If anyone else has committed meanwhile, they must have left these entries alone.
if (redis.call('HGET', state, 'version') or '') ~= plan.version then
  local read = cmsgpack.unpack(ARGV[2])
  for i, name in ipairs(read[1]) do
    if string.sub(redis.call('HGET', entries, name) or '', 1, 8) ~= read[2][i] then
      return 0
    end
  end
end

-- A full Redis refuses a script's first write or none of them, so nothing below can stop half way.
for _, write in ipairs(plan.writes) do
  local command, key, arguments = unpack(write)
  for first = 1, #arguments, STEP do
    redis.call(command, KEYS[key], unpack(arguments, first, math.min(first + STEP - 1, #arguments)))
  end
end

if ARGV[3] ~= '' then
  local previous = redis.call('HGET', state, 'last') or '0-0'
  local total = redis.call('HINCRBY', state, 'written', #ARGV[3])
  local id = redis.call('XADD', journal, '*', 'previous', previous, 'total', total, 'data', ARGV[3])
  redis.call('HSET', state, 'last', id)
end
return 1

-- Apply one batch to a ledger, whole or not at all. Returns 1, or 0 if what the batch was made from has changed.
-- KEYS: the state, the entries, the journal, then any others that the writes name by number.
-- ARGV: the plan (msgpack; see `Commit.command`), and the journal entry or ''.
local state, entries, journal = KEYS[1], KEYS[2], KEYS[3]
local guards, expected, version, writes, changes = unpack(cmsgpack.unpack(ARGV[1]))
local STEP = 2000 -- arguments a call; even, and within what `unpack` can return

local function call(command, key, arguments, first)
  return redis.call(command, key, unpack(arguments, first, math.min(first + STEP - 1, #arguments)))
end

-- The offsets are among the guards, which is what makes each event count once.
local count = #guards
guards[count + 1], guards[count + 2], guards[count + 3] = 'version', 'last', 'written'
local found = {}
for first = 1, #guards, STEP do
  for i, value in ipairs(call('HMGET', state, guards, first)) do
    found[first + i - 1] = value
  end
end
for i = 1, count do
  if (found[i] or '') ~= expected[i] then
    return 0
  end
end

-- If anyone else has committed meanwhile, they must have left these entries alone.
local latest, previous, written = unpack(found, count + 1, count + 3)
if (latest or '') ~= version then
  for _, write in ipairs(writes) do
    local command, _, arguments, revisions = unpack(write)
    for i = 0, #revisions / 8 - 1 do
      local entry = redis.call('HGET', entries, arguments[(command == 'HSET' and 2 * i or i) + 1])
      if string.sub(entry or '\0\0\0\0\0\0\0\0', 1, 8) ~= string.sub(revisions, 8 * i + 1, 8 * i + 8) then
        return 0
      end
    end
  end
end

-- A full Redis refuses a script's first write or none of them, so nothing below can stop half way.
for _, write in ipairs(writes) do
  local command, key, arguments = write[1], KEYS[write[2]], write[3]
  if command == 'HINCRBY' then -- takes one field at a time
    for i = 1, #arguments, 2 do
      redis.call(command, key, arguments[i], arguments[i + 1])
    end
  else
    for first = 1, #arguments, STEP do
      call(command, key, arguments, first)
    end
  end
end

if ARGV[2] ~= '' then
  local total = string.format('%.0f', (written or 0) + #ARGV[2])
  local id = redis.call('XADD', journal, '*', 'previous', previous or '0-0', 'total', total, 'data', ARGV[2])
  local n = #changes
  changes[n + 1], changes[n + 2], changes[n + 3], changes[n + 4] = 'last', id, 'written', total
end
for first = 1, #changes, STEP do
  call('HSET', state, changes, first)
end
return 1

-- Drop the journal entries that a checkpoint holds. KEYS: state, journal. ARGV: the last such id, its byte total.
-- The entry must still be there: after a restore, this journal may not be the one that the checkpoint read.
if #redis.call('XRANGE', KEYS[2], ARGV[1], ARGV[1]) == 1 then
  local millis, sequence = string.match(ARGV[1], '(%d+)-(%d+)')
  redis.call('XTRIM', KEYS[2], 'MINID', millis .. '-' .. (sequence + 1))
  redis.call('HSET', KEYS[1], 'trimmed', ARGV[2])
end

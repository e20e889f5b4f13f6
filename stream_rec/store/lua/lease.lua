-- Take, renew or (with a lifetime of 0) give up a lease. Returns 1 unless another holder has it.
-- KEYS: the lease. ARGV: the holder's token, the lifetime in ms.
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then
  return 0
end
if ARGV[2] == '0' then
  redis.call('DEL', KEYS[1])
else
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
end
return 1

-- The time in µs, as 16 digits, on the node that holds KEYS[1].
local time = redis.call('TIME')
return time[1] .. string.format('%06d', time[2])

-- Returns those of the commands that this user may not send, and 'channel' if the channel is closed to them.
-- KEYS: any key of the namespace. ARGV: the channel, then the commands.
local key, channel = KEYS[1], ARGV[1]
local refused = {}

-- Some releases raise on a wrong number of arguments, so the numbers are tried in turn.
local function allowed(command, argument)
  for _, count in ipairs({ 2, 1, 3, 4, 0 }) do
    local fits, answer = pcall(redis.acl_check_cmd, command, unpack({ argument, argument, argument, argument }, 1, count))
    if fits then
      return answer
    end
  end
  return true
end

for i = 2, #ARGV do
  local command = ARGV[i]
  local on_channel = command == 'PUBLISH' or command == 'SUBSCRIBE'
  if not allowed(command, on_channel and channel or key) then
    local fits, with_no_channel = pcall(redis.acl_check_cmd, command)
    if on_channel then
      refused[#refused + 1] = 'channel'
    end
    if not (on_channel and fits and with_no_channel) then
      refused[#refused + 1] = command
    end
  end
end
return refused

-- A wrk script that sends the requests in a file, in a loop. The first argument is the file. Each of its lines has a
-- method, a path and an optional body, separated by tabs.
-- The second argument is the mean pause between a connection's requests, in milliseconds.
-- If there is a third argument, the script stops at the end of the file instead of starting again.
local requests, sent = {}, 0

function init(arguments)
  for line in io.lines(arguments[1]) do
    local method, path, body = line:match("([^\t]*)\t([^\t]*)\t?(.*)")
    local headers = body ~= "" and { ["Content-Type"] = "application/json" } or nil
    requests[#requests + 1] = wrk.format(method, path, headers, headers and body)
  end
  local pause = tonumber(arguments[2])
  if pause > 0 then
    function delay()
      return math.floor(-pause * math.log(1 - math.random()) + 0.5)
    end
  end
  once = arguments[3]
end

function request()
  sent = sent + 1
  if once and sent >= #requests then
    wrk.thread:stop()
  end
  return requests[(sent - 1) % #requests + 1]
end

function done(summary, latency)
  local e = summary.errors
  io.write(string.format("\n%f %f %f %f %d\n", summary.requests / summary.duration * 1e6, latency.mean / 1000,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000,
    e.connect + e.read + e.write + e.status + e.timeout))
end

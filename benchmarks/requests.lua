-- For wrk: sends a random one of the requests in a file, which has a path on each line and, after a tab, any body.
-- The second argument is the mean pause between a connection's requests, in milliseconds.
local requests = {}

function init(arguments)
  for line in io.lines(arguments[1]) do
    local path, body = line:match("([^\t]*)\t(.*)")
    local headers = body and { ["Content-Type"] = "application/json" }
    requests[#requests + 1] = wrk.format(body and "POST" or "GET", path or line, headers, body)
  end
  local pause = tonumber(arguments[2])
  if pause > 0 then
    function delay()
      return math.floor(-pause * math.log(1 - math.random()) + 0.5)
    end
  end
end

function request()
  return requests[math.random(#requests)]
end

function done(summary, latency)
  local e = summary.errors
  io.write(string.format("\n%f %f %f %d\n", summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000,
    e.connect + e.read + e.write + e.status + e.timeout))
end

---@meta skynet.internal.virtual_time
-- What the services of `skynet --test` need from the runtime. Such a node has one worker.

local virtual_time = {}

---@return integer milliseconds on the virtual clock
function virtual_time.now() end

---Moves the clock to the next timer and fires it, or else to `limit`.
---@param limit integer
---@return boolean has_fired
function virtual_time.step(limit) end

---Has the runtime step the clock whenever the node is quiet. The service gets an empty "system" message when no timer
---is due by `limit`, when the node awaits a server, or when it stops. A later call replaces this one.
---@param service integer
---@param limit integer
function virtual_time.run(service, limit) end

---What the node does, besides the message that the caller is handling.
---@return
---| "busy" # a service has a message
---| "awaits_server" # none has, but a server outside the node has not answered what was last sent to it
---| "connected" # only a timer or an open connection can bring a message
---| "quiet" # only a timer can
function virtual_time.activity() end

---Holds the worker for a real millisecond.
function virtual_time.pause() end

---@return number seconds on the system's clock
function virtual_time.real_seconds() end

---Has SIGALRM end the process after this real time, in place of any earlier limit.
---@param seconds integer
function virtual_time.limit(seconds) end

return virtual_time

---@meta skynet.core
-- For editors and the type checker: skynet.core, which is written in C. Never loaded.
local skynet = require "skynet"

---Why a call failed or a service ended. Codes do not travel between nodes. A service may add its own with core.fail.
---@alias skynet.FailureCode
---| "timeout" # of skynet.timedcall
---| "too_large" # the request could not be sent
---| "refused" # the handler raised, or the failure came without a code
---| "no_service"
---| "no_callback"
---| "exited"
---| "killed"
---| "failed_to_start"
---| "harbor_ended"
---| string

---`unread` is the number of messages that were left in the service's mailbox.
---@alias skynet.OnEnd fun(address: skynet.Address, text: string, code: skynet.FailureCode?, unread: integer)

---The fields listed here are for the runtime's own libraries.
---@class skynet.core
---@field count_requests function
---@field count_waiting function
---@field expect function
---@field call_failure fun(): skynet.FailureCode? why the running task's latest call failed; ask right after pcall
---@field fail fun(source: integer, session: integer, code: skynet.FailureCode, text: string) fails a request
---@field fail_wait function
---@field find_sleeper function
---@field find_waiter function
---@field is_in_wait function
---@field is_alive function
---@field label_agent fun(address: integer, manager: string, id: agent_manager.Id) for that service's log lines
---@field expect_agents fun(service: string) has the launches and exits of that Lua service logged at debug
---@field is_lua_service function
---@field is_shared function
---@field kill function
---@field list_waiting function
---@field mark_failed function
---@field message_failure fun(): skynet.FailureCode? of the error message that a callback is handling
---@field read_text fun(path: string): string as the config is read; raises with the cause
---@field new_relay function
---@field new_router function
---@field request_of function
---@field running function
---@field set_tracer function
---@field shard_of fun(id: integer|string): integer
---@field shutdown_time_left function
---@field thread_of function
---@field unpack_head function
---@field watch fun(address: skynet.Address, on_end: skynet.OnEnd): skynet.Handle as skynet.watch, with the details
local core = {}

core.error = skynet.error
core.genid = skynet.genid
core.harbor = skynet.harbor
core.hpc = skynet.hpc
core.now = skynet.now
core.pack = skynet.pack
core.packstring = skynet.packstring
core.tostring = skynet.tostring
core.trace = skynet.tracelog
core.trash = skynet.trash
core.unpack = skynet.unpack

---@param address skynet.Address
---@param type integer
---@param session? integer nil makes a new one
---@param payload? string|lightuserdata a pointer is taken over
---@param size? integer
---@return integer|false|nil session false if the message is too large, and nil if there is no such service
function core.send(address, type, session, payload, size) end

---As `send`, in the name of `source`.
---@param address skynet.Address
---@param source integer
---@param type integer
---@param session? integer
---@param payload? string|lightuserdata
---@param size? integer
---@return integer|false|nil session
function core.redirect(address, source, type, session, payload, size) end

---Sets the function that gets every message of this service.
---@param handler fun(type: integer, payload: lightuserdata, size: integer, session: integer, source: integer)
---@param keeps_payloads? boolean the handler frees each one, or passes it on
function core.callback(handler, keeps_payloads) end

---skynet.hpc, in seconds.
---@return number
function core.seconds() end

---Runs a text command, as skynet_command does in C.
---@param command string
---@param argument? string|integer
---@return string?
function core.command(command, argument) end

---As `command`, for a result that is a number.
---@param command string
---@param argument? string|integer
---@return number?
function core.intcommand(command, argument) end

---As `command`, for a result that is an address.
---@param command string
---@param argument? string|integer
---@return integer?
function core.addresscommand(command, argument) end

---@param name string without a leading dot
---@param handle integer
---@param overrule? boolean take the name even from a live service
---@return boolean named
function core.globalname(name, handle, overrule) end

---@param name string
---@return integer? handle
function core.queryglobal(name) end

return core

---@meta agent_manager.internal.durable.pipeline
-- For editors and the type checker: the way from an agent's transactions to its store. Never loaded.
-- lualib-src/durable/pipeline.h explains how it works. An agent gets its pipeline from transactions.lua, and the
-- simulator from `new`.

---What one transaction did. The pipeline takes its tables over.
---@class agent_manager.Change
---@field fields? table<string, string|false> only for `finish`
---@field reminders? table<string, agent_store.Reminder|false>
---@field posts? agent_store.Post[] the pipeline gives each its key
---@field consumed? string[]
---@field failed? agent_store.Post[] the pipeline gives a key to each that has none

---@alias agent_manager.StoreProblem "store_failed"|"stale"

---No function of the host may block, or call the pipeline.
---@class agent_manager.PipelineHost
---@field now fun(): number seconds, on a clock that never goes back
---@field stamp fun(): integer microseconds since 1970
---`settle` must follow, and `expire` if that takes too long. `since` is when the commit's first transaction finished.
---@field send fun(commit: agent_store.PackedCommit, items?: agent_manager.Change, since: number)
---@field cancel fun() asks the store to settle the sent commit, without storing it if possible
---@field undo fun() takes back the newest change of fields
---@field forget fun(count: integer) the oldest changes of fields are stored
---@field answer fun(waiter: any, problem?: agent_manager.StoreProblem)
---@field lost fun(transactions: integer, sends: integer) these were finished, and will never be stored

---@class agent_manager.Pipeline
---@field problem? agent_manager.StoreProblem while this is set, no transaction may begin. "stale" is final
---@field sent? number `since` of the commit in flight; nil when everything is stored
---@field manager string
---@field id string
local Pipeline = {}

---@param host agent_manager.PipelineHost
---@param manager string
---@param id string
---@param record agent_store.Record as it was loaded
---@param writer integer
---@param schema integer of the code. A migration must be the first transaction
---@return agent_manager.Pipeline
function Pipeline.new(host, manager, id, record, writer, schema) end

---Begins a transaction. No other may be running, and there must be no `problem`.
function Pipeline:begin() end

---Ends the running transaction.
---@param change? agent_manager.Change nil if it changed nothing, or was rolled back
---@param is_send? boolean
---@return agent_manager.StoreProblem? problem if it has failed, and has been undone
function Pipeline:finish(change, is_send) end

---Has the host answer a waiter once every finished transaction is stored, which may be at once.
---@param waiter any
function Pipeline:hold(waiter) end

---The sent commit has waited for too long.
function Pipeline:expire() end

---Takes the store's answer to the sent commit.
---@param outcome "stored"|"cancelled"|"stale"
---@param version? agent_store.Version to go on from, after "cancelled"
function Pipeline:settle(outcome, version) end

---While this is on, a transaction that changes nothing is committed too. So its waiters fail if this copy is stale.
---@param is_on boolean
function Pipeline:confirm_reads(is_on) end

---Call this, then `hold`, and read the inbox when the waiter is answered. `is_current` then judges what was read.
function Pipeline:begin_reading() end

function Pipeline:end_reading() end

---Whether an item of the inbox may run in the running transaction. After an undo none may, because it would overtake
---the posts that were undone. Nor may a reminder that has been replaced or forgotten.
---@param reminder? string its name; nil for a post
---@return boolean
function Pipeline:is_current(reminder) end

return Pipeline

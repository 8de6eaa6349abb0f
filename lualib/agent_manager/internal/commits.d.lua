---@meta agent_manager.internal.commits
-- For editors and the type checker: lualib-src/durable/commits.c. Never loaded.

---A commit that has only its versions and fields, as bytes: see lualib-src/state/packed_commit.h. Nearly every commit
---travels in this form, from the agent to the database, because tables would cost more than the database does.
---@alias agent_store.PackedCommit string

---Packed commits one after another, each as string.pack writes it with "<s4".
---@alias agent_store.CommitSeries string

local commits = {}

---@param commit agent_store.Commit
---@return agent_store.PackedCommit packed without `erases`, the posts and the reminders
function commits.pack(commit) end

---@param packed agent_store.PackedCommit
---@param items? agent_manager.Change its posts and reminders. This table becomes the commit
---@return agent_store.Commit
function commits.unpack(packed, items) end

---Two agents may have the same hash, though that is very unlikely.
---@param manager string
---@param id string
---@return integer
function commits.hash_agent(manager, id) end

---The same for a commit's agent.
---@param packed agent_store.PackedCommit
---@return integer
function commits.hash_agent_of(packed) end

return commits

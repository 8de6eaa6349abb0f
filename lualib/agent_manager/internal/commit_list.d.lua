---@meta agent_manager.internal.commit_list
-- For editors and the type checker: lualib-src/durable/commit_list.c. Never loaded.

---The packed commits of a group, each with the request that brought it. Places count from 1.
---@class agent_store.CommitList
local CommitList = {}

---Adds a commit, and puts the group in the place of its agent's chain. An empty list takes a commit of any size.
---@param commit agent_store.PackedCommit
---@param sender integer
---@param session integer
---@return boolean is_added false if the list is full, or if the agent has a chain
function CommitList:add(commit, sender, session) end

---The same for a "lua" message.
---@param payload lightuserdata
---@param size integer
---@param sender integer
---@param session integer
---@return boolean is_added false also if the message is anything but a commit without posts and reminders
function CommitList:add_message(payload, size, sender, session) end

---@return integer count
---@return integer bytes of all commits that have been added
function CommitList:size() end

---@param agent integer the key of its chain
---@return integer place
function CommitList:find(agent) end

---@param place integer
---@return agent_store.PackedCommit
function CommitList:commit_at(place) end

---@param place integer
---@return integer sender
---@return integer session
---@return integer since when it was added, by skynet.hpc
function CommitList:request_at(place) end

---@return agent_store.CommitSeries
function CommitList:series() end

---The last commit takes its place. The chains do not change.
---@param place integer
function CommitList:remove(place) end

---Ends the chain of each commit's agent.
function CommitList:leave_chains() end

---Sends the same reply to each request.
---@param payload string
function CommitList:answer(payload) end

---Empties the list, and frees its memory, which the garbage collector does not count.
function CommitList:clear() end

---@param chains table<integer, any>
---@param group agent_store.Group
---@param most_commits integer
---@param most_bytes integer
---@return agent_store.CommitList
return function(chains, group, most_commits, most_bytes) end

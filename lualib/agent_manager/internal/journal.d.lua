---@meta agent_manager.internal.journal
-- For editors and the type checker: what makes a durable agent's state transactional. Never loaded.
-- lualib-src/state/journal.h explains how it works.

local journal = {}

---Makes the service's state: a deep copy of the defaults. A write to it raises, except in a transaction. An earlier
---state becomes ordinary tables.
---@param defaults table
---@return table root
function journal.new(defaults) end

---Puts stored fields in place of the defaults. Where both have a table at one path, the default's table stays and is
---filled. Top-level keys that are not stored are absent until `fill_defaults`. Any other default's table that is left
---out refuses writes until it is put into the state. Raises for damaged fields, and then changes nothing. Call it at
---most once, before any commit.
---@param fields table<string, string> the packed value of each packed key
function journal.load(fields) end

---Gives its default to each key that was neither stored nor written since. They are stored with the next change. In a
---transaction, they are a part of it: a migration calls this after its steps.
function journal.fill_defaults() end

---Raises if the defaults cannot be stored.
---@param defaults table
function journal.check_defaults(defaults) end

---For a hot fix: gives a live state the defaults of the keys that are new to it. A rollback leaves them.
---@param defaults table
function journal.add_defaults(defaults) end

---For the trial of a hot fix: shows in the state, read-only, what `add_defaults` would add. Call `take_back_defaults`
---before the task yields. `add_defaults` takes the tables of the result as they are, so variables may keep them.
---@param defaults table
---@return table lent
function journal.lend_defaults(defaults) end

---@param lent table
function journal.take_back_defaults(lent) end

---Whether this is shared data, which a commit copies.
---@param value table
---@return boolean
function journal.is_shared(value) end

---If the table is no part of the state, it refuses writes until it is put there.
---@param value table
function journal.drop(value) end

---Lets the running task write to the state.
function journal.begin() end

---Ends the transaction, if there is one. The state is as before `begin`, in the same tables. It ignores the service's
---memory limit. If it still runs out of memory, it can be called again.
function journal.rollback() end

---Ends the transaction. Shared tables in the state become copies. Raises, with a key path, for what cannot be
---stored; the transaction then stays open.
---@return lightuserdata? fields as in lualib-src/state/packed_commit.h, for skynet.trash. Nil if nothing has changed
---@return integer? size
function journal.commit() end

---Takes back the newest commit that is neither undone nor forgotten. No transaction may be open. Memory is as for
---`rollback`.
function journal.undo() end

---Lets go of what it would take to undo the oldest commits.
---@param count integer
function journal.forget(count) end

return journal

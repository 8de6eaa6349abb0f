---@meta
-- What a store keeps for durable agents, and the interface that each kind of database implements.
--
-- In a store, a manager's name and an id are strings of any bytes: the id 7 is "7". Strings compare byte by byte.
-- Times are Unix times in milliseconds.

---Names one stored state of an agent. Each commit raises the number. The writer is a random positive integer that an
---agent chooses when it loads, so two copies of an agent never write the same version. An absent agent has 0 and 0.
---No version ever returns: an erased agent keeps its record.
---@class agent_store.Version
---@field number integer
---@field writer integer

---@class agent_store.Record
---@field version agent_store.Version
---@field schema integer the `version` option of agent.state; 0 if the agent is absent, erased or has no state yet
---@field clock integer the stamp of the last post that the agent sent
---@field fields table<string, string> the packed value of each top-level field, by its packed key

---@class agent_store.Post
---@field manager string of the receiver
---@field id string
---@field key string 16 bytes: the sender's stamp, then its writer, both big-endian. Posts are delivered in key order
---@field body string packed: the receiver's id as the sender wrote it, the command, and its arguments
---@field reminder? string in a commit's `failed`, in place of a body: the name of the reminder that has that body
---@field error? string only a failed post has this: why it was set aside

---@class agent_store.Reminder
---@field name string
---@field due integer
---@field body string as a post's

---The changes of one agent. They are stored together, and only if the stored version is `expected`.
---@class agent_store.Commit
---@field manager string
---@field id string
---@field expected agent_store.Version
---@field version agent_store.Version
---@field schema integer
---@field clock integer
---@field erases? true deletes the agent's fields, reminders, waiting posts and failed posts. It has no other changes
---@field fields? table<string, string|false> false deletes the field
---@field reminders? table<string, agent_store.Reminder|false> by name; false deletes the reminder
---@field posts? agent_store.Post[] to any agents
---@field consumed? string[] keys of this agent's posts, to delete
---@field failed? agent_store.Post[] this agent's posts to set aside; a waiting post with the same key is deleted.
---An agent may leave a body out, and operations.lua reads it before a connection gets the commit

---What a method of a connection raises. After "unavailable", a write may or may not have been made, or be made later.
---@class agent_store.Error
---@field code
---| "unavailable"
---| "refused" trying again cannot mend it, as with a newer format
---| "too_large" the server cannot hold this transaction, but may take a smaller one
---@field message string never holds a password

---One item of `dump` and `restore`.
---@class agent_store.Item
---@field kind "agent"|"post"|"reminder"|"failed"
---@field manager string
---@field id string
---@field value agent_store.Record|agent_store.Post|agent_store.Reminder

---A connection to one database. Its methods block, and only one runs at a time. After an error, the next call connects
---again and checks the server's settings again. Each read sees every commit that has been answered, and no part of a
---commit without the rest. Every call ends within a bounded time.
---@class agent_store.Connection
---@field takes_packed? boolean `commit` also takes a series of packed commits in the place of those commits
---@field reserve? fun(self: agent_store.Connection) keeps other nodes out of a store for one node, or raises
local Connection = {}

---@param agents { manager: string, id: string }[]
---@return agent_store.Record[] records in the same order
function Connection:load(agents) end

---Stores, in one transaction, each commit whose `expected` version is the stored one. No agent appears twice.
---@param commits (agent_store.Commit|agent_store.CommitSeries)[]
---@return table<integer, agent_store.Version> conflicts the stored version of each other commit, by its index
function Connection:commit(commits) end

---For each agent, its first posts in key order, and its first reminders that are due by `now`, the earliest first.
---An item has no `body` if that is longer than largest_body.lua allows.
---@param agents { manager: string, id: string }[]
---@param now integer
---@param limit integer of each list
---@return { posts: agent_store.Post[], reminders: agent_store.Reminder[] }[]
function Connection:inboxes(agents, now, limit) end

---The body of one post, or of one reminder.
---@param manager string
---@param id string
---@param key? string of the post
---@param name? string of the reminder
---@param is_failed? boolean the post has been set aside
---@return string? body nil if there is no such item
function Connection:body(manager, id, key, name, is_failed) end

---The ids that have waiting posts, in order.
---@param manager string
---@param after? string
---@param limit integer
---@return string[]
function Connection:receivers(manager, after, limit) end

---A manager's reminders, due or not, in order of due time, then id, then name.
---@param manager string
---@param after? { due: integer, id: string, name: string }
---@param limit integer
---@return { due: integer, id: string, name: string }[]
function Connection:schedule(manager, after, limit) end

---Failed posts, in order of manager, id and key. As in `inboxes`, a long body is left out.
---@param after? { manager: string, id: string, key: string }
---@param limit integer
---@return agent_store.Post[]
function Connection:failed(after, limit) end

---Makes a failed post a waiting one again, in one transaction.
---@param manager string
---@param id string
---@param key string
---@return boolean was_found
function Connection:retry(manager, id, key) end

---@return table<string, { waiting: integer, failed: integer }> posts by manager, for each that has any
function Connection:count() end

---Gives every item of one moment's contents to `emit`, in bounded memory. `emit` may block.
---@param emit fun(item: agent_store.Item)
function Connection:dump(emit) end

---Adds the items as they are, in one transaction.
---@param items agent_store.Item[]
function Connection:restore(items) end

---Deletes every item, but no setting.
function Connection:clear() end

---Reads one of the store's own settings, such as "format".
---@param name string
---@return string?
function Connection:get(name) end

---@param name string
---@param value? string nil deletes it
function Connection:set(name, value) end

function Connection:close() end

---The setting `agent_store`, taken apart.
---@class agent_store.Url
---@field scheme "sqlite"|"mysql"|"redis"|"mongodb"
---@field shown string the URL without its password, for messages
---@field text string the URL without the options below, for a driver that reads URLs itself
---@field path string SQLite's file, or the name or number of the database
---@field host? string
---@field port? integer
---@field user? string
---@field password? string
---@field tls? table the `tls` option of the database drivers
---@field allow_data_loss boolean accepts a server that is set up to forget commits

---The module of one kind of database, named as its scheme.
---@class agent_store.Backend
---@field open fun(url: agent_store.Url): agent_store.Connection connects, checks settings and format, and makes tables

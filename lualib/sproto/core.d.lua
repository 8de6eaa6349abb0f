---@meta sproto.core
-- For editors and the type checker: the functions of `sproto.core`, which is written in C. Never loaded.

---A schema. Any service of the process may use the pointer while someone holds the schema.
---@alias sproto.Schema lightuserdata

---A type, valid as long as its schema. The null pointer is the type of a `response nil`.
---@alias sproto.Type lightuserdata

---A string, or a pointer that its size follows.
---@alias sproto.Bytes string|lightuserdata|userdata

local core = {}

---Reads a compiled schema. The caller holds it until deleteproto.
---@param compiled string
---@return sproto.Schema? schema, string? problem
function core.newproto(compiled) end

---Gives up the hold that newproto gave. The schema is freed once no slot or service holds it.
---@param schema sproto.Schema
function core.deleteproto(schema) end

---Holds the schema until this service ends.
---@param schema sproto.Schema
function core.keepproto(schema) end

---Puts the schema in a slot, which holds it until it is replaced.
---@param schema sproto.Schema
---@param slot? integer 0 to 255; default 0
function core.saveproto(schema, slot) end

---The schema in a slot, held until this service ends. Raises if the slot is empty.
---@param slot? integer
---@return sproto.Schema
function core.loadproto(slot) end

---Lists the types and protocols on standard output.
---@param schema sproto.Schema
function core.dumpproto(schema) end

---@param schema sproto.Schema
---@param name string
---@return sproto.Type?
function core.querytype(schema, name) end

---Given a name, the first result is the tag; given a tag, the name. Returns nothing for an unknown protocol.
---@param schema sproto.Schema
---@param name_or_tag string|integer
---@return any tag_or_name, sproto.Type? request, sproto.Type? response
function core.protocol(schema, name_or_tag) end

---A value for each field: zero, false or "", `{ __type = name }` for a struct, `{ __array = element }` for a list.
---@param type sproto.Type
---@return table?
function core.default(type) end

---@param type sproto.Type
---@param value? table|userdata
---@return string
function core.encode(type, value) end

---Fills the last argument if it is a table, and otherwise a new one. Bytes after the message are left unread.
---@param type sproto.Type
---@param bytes sproto.Bytes
---@param size? integer|table
---@param into? table
---@return table message, integer bytes_read
function core.decode(type, bytes, size, into) end

---As `pack(encode(type, value))`.
---@param type sproto.Type
---@param value? table|userdata
---@return string
function core.pencode(type, value) end

---As `decode(type, unpack(bytes, size))`.
---@param type sproto.Type
---@param bytes sproto.Bytes
---@param size? integer
---@return table message, integer bytes_read
function core.pdecode(type, bytes, size) end

---A host's `dispatch`. Returns "REQUEST", name, message, responder, ud; or "RESPONSE", session, message, ud.
---@param host sproto.Host
---@param packet sproto.Bytes
---@param size? integer
---@return "REQUEST"|"RESPONSE" kind, any name_or_session, table? message, any responder_or_ud, any ud
function core.dispatch(host, packet, size) end

---Returns the function for a host's `attach`. That calls `on_session` when it has made a request with a session.
---@param host sproto.Host
---@param remote sproto
---@param on_session fun(name: string|integer, session: any)
---@return fun(name: string|integer, value?: table, session?: integer, ud?: any): string
function core.attach(host, remote, on_session) end

---@param bytes sproto.Bytes
---@param size? integer
---@return string
function core.pack(bytes, size) end

---The result is padded with zeros to a multiple of 8 bytes.
---@param bytes sproto.Bytes
---@param size? integer
---@return string
function core.unpack(bytes, size) end

return core

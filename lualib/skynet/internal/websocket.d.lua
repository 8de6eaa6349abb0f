---@meta skynet.internal.websocket
-- Implemented in lualib-src/websocket/: the bytes of one WebSocket frame.
local wire = {}

---@param opcode? integer by default text, unless the payload is not UTF-8
---@param payload string
---@param mask? string 4 bytes
---@return string frame
function wire.encode(opcode, payload, mask) end

---@param input string
---@param taken integer how many of its bytes come before the frame
---@param is_masked boolean
---@param room number the most bytes in a frame that is not a control frame
---@return integer|false|nil opcode nil if the frame is not whole, and false if it breaks a rule
---@return any payload or the number of bytes to read next, or the code to close with
---@return any is_final or the cause of the refusal
---@return integer taken by now
function wire.decode(input, taken, is_masked, room) end

---@param bytes string
---@return boolean is_utf8
function wire.is_text(bytes) end

return wire

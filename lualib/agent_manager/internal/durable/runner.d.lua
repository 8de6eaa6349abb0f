---@meta agent_manager.internal.durable.runner
-- For editors and the type checker: lualib-src/durable/runner.c. Never loaded.

---Gives the table the functions that transactions.lua describes.
---@param transactions agent_manager.Transactions
return function(transactions) end

-- The agent manager's heap, queue and admission queue.
local Admission = require "agent_manager.internal.admission"
local Backoff = require "agent_manager.internal.backoff"
local Fifo = require "agent_manager.internal.fifo"
local Heap = require "agent_manager.internal.heap"
local testing = require "support.testing"

local case, equal = testing.case, testing.equal

case("a heap gives its least key whatever is added, moved or removed", function()
	math.randomseed(1)
	local heap, keys = Heap.new(), {}
	for _ = 1, 5000 do
		local item = math.random(40)
		keys[item] = math.random(3) > 1 and math.random(50) or nil
		local reported = keys[item] and heap:set(item, keys[item]) or select(2, heap:remove(item))
		local count, least = 0, nil
		for _, key in pairs(keys) do
			count, least = count + 1, math.min(key, least or key)
		end
		local first, key = heap:first()
		equal({ heap.count, key, keys[first], heap:key(item) }, { count, least, least, keys[item] })
		equal(reported, least or math.huge)
	end
end)

case("a heap tells its items apart by identity, also after it has grown", function()
	local heap, items = Heap.new(), {}
	for i = 1, 1000 do
		items[i] = {}
		heap:set(items[i], -i)
	end
	for i = 1000, 1, -1 do
		equal({ rawequal(heap:first(), items[i]), heap:key(items[i]), heap:key {} }, { true, -i })
		equal({ (heap:remove(items[i])), (heap:remove(items[i])) }, { true, false })
	end
	assert(select(2, pcall(heap.set, heap, "text", 1)):find "table, function or integer expected")
end)

case("a queue keeps its order, and nothing once it is empty", function()
	local fifo = Fifo.new()
	equal(fifo:shift(), nil)
	fifo:push "a"
	fifo:push(false)
	equal(fifo:shift(), "a")
	fifo:push "c"
	equal({ fifo.count, fifo:first() }, { 2, false })
	equal({ fifo:shift(), fifo:shift(), fifo:shift() }, { false, "c" })
	equal(fifo, Fifo.new())
	for item in ("abcd"):gmatch "." do
		fifo:push(item)
	end
	fifo:remove "c"
	fifo:remove "a"
	equal({ fifo.count, fifo:at(1), fifo:at(2) }, { 2, "b", "d" })
end)

local agents = {}
for name in ("abcde"):gmatch "." do
	agents[name] = { name = name }
end

local function admit_all(admission, now)
	local admitted = {}
	while admission:next_due() <= (now or 0) do
		admitted[#admitted + 1] = admission:admit(now or 0).name
	end
	return table.concat(admitted)
end

local function admission_with(limit, names, backoff)
	local admission = Admission.new("test", limit, backoff or Backoff.new())
	for name in names:gmatch "." do
		admission:join(agents[name], 0)
	end
	return admission
end

case("an admission queue admits in order of first arrival, up to its limit", function()
	local admission = admission_with(2, "abacde")
	equal(admit_all(admission), "ab")
	admission:cancel(agents.c)
	admission:leave(agents.b)
	equal(admit_all(admission), "d")
end)

case("one that enters past the limit must leave before another is admitted", function()
	local admission = admission_with(1, "abc")
	equal(admit_all(admission), "a")
	admission:enter(agents.b)
	admission:leave(agents.a)
	equal(admit_all(admission), "")
	admission:leave(agents.b)
	equal(admit_all(admission), "c")
end)

case("a lender lends its place to one at a time", function()
	local admission = admission_with(1, "abcde")
	equal(admit_all(admission), "a")
	admission:join(agents.c, 0, 1)
	admission:join(agents.d, 0, 1)
	admission:join(agents.e, 0, 2)
	equal(admit_all(admission), "ce")
	admission:leave(agents.e)
	equal(admit_all(admission), "")
	admission:leave(agents.c)
	equal(admit_all(admission), "d")
end)

case("a loan ends when its agent leaves the queue, or its lender stops waiting", function()
	local admission = admission_with(1, "a")
	equal(admit_all(admission), "a")
	admission:join(agents.b, 0, 1)
	admission:cancel(agents.b)
	admission:join(agents.b, 0)
	admission:join(agents.c, 0, 2)
	admission:join(agents.c, 0)
	equal(admit_all(admission), "")
	equal({ admission:count_lenders(), admission.borrowers, admission.lender_of }, { 0, {}, {} })
end)

case("in an outage few are admitted, those that failed least first, until a success", function()
	local backoff = Backoff.new()
	local admission = admission_with(9, "abcd", backoff)
	admission:join(agents.a, 2)
	admission:join(agents.d, Admission.URGENT)
	for _ = 1, 8 do
		backoff:record(true)
	end
	equal({ admit_all(admission, 10), admission:next_due(), admit_all(admission, 10.2) }, { "db", 10.25, "" })
	backoff:record(false)
	equal(admit_all(admission, 10.2), "ca")
end)

testing.run()

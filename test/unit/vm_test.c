// Lua states that share code behave as states that do not: whatever strings they own, on any thread, at any limit.
#include "skynet.h"
#include "skynet_vm.h"
#include "vm/intern.h"
#include "vm/snapshot.h"

#include <lauxlib.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static char last_log[200];
static int log_count;

void skynet_error(struct skynet_context *context, const char *format, ...) {
	(void)context;
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf(last_log, sizeof last_log, format, arguments);
	va_end(arguments);
	log_count++;
}

// save(name, text) writes a file. word(tag, n) makes a string at run time, so that it is no chunk's constant.
static const char HELPERS[] = "function save(name, text)\n"
							  "  local file <close> = assert(io.open(name, 'wb'))\n"
							  "  assert(file:write(text))\n"
							  "end\n"
							  "function word(tag, n) return tag .. '_' .. n end\n"
							  "package.path = './?.lua'";

static bool runs(struct skynet_vm *vm, const char *code) {
	lua_State *L = skynet_vm_state(vm);
	bool ok = luaL_dostring(L, code) == LUA_OK;
	if (!ok) {
		print_error("%s\n", lua_tostring(L, -1));
	}
	lua_settop(L, 0);
	return ok;
}

static int open_libraries(lua_State *L) {
	skynet_vm_openlibs(L);
	return 0;
}

static const struct skynet_vm_snapshot *snapshot;

static int take_snapshot(void **unused) {
	(void)unused;
	snapshot = skynet_vm_snapshot(open_libraries);
	return snapshot == NULL;
}

static struct skynet_vm *open_vm(void) {
	struct skynet_vm *vm = skynet_vm_new(NULL, snapshot);
	runs(vm, HELPERS);
	return vm;
}

static void run_alone(const char *code) {
	struct skynet_vm *vm = open_vm();
	assert_true(runs(vm, code));
	skynet_vm_delete(vm);
}

// The prototype of the function that `code` returns.
static const Proto *proto_from(struct skynet_vm *vm, const char *code) {
	lua_State *L = skynet_vm_state(vm);
	assert_int_equal(luaL_dostring(L, code), LUA_OK);
	const Proto *proto = ((const LClosure *)lua_topointer(L, -1))->p;
	lua_settop(L, 0);
	return proto;
}

static void states_share_one_prototype(void **unused) {
	(void)unused;
	struct skynet_vm *first = open_vm(), *second = open_vm();
	assert_true(runs(first, "save('one.lua', 'count = (count or 0) + 1 return count')"));
	assert_ptr_equal(proto_from(first, "return loadfile 'one.lua'"), proto_from(second, "return loadfile 'one.lua'"));
	assert_true(runs(first, "assert(dofile 'one.lua' == 1 and require 'one' == 2)"));
	skynet_vm_delete(first);
	assert_true(runs(second, "collectgarbage() assert(dofile 'one.lua' == 1)"));
	skynet_vm_delete(second);
}

static void an_older_state_copies_only_what_conflicts(void **unused) {
	(void)unused;
	struct skynet_vm *old = open_vm();
	assert_true(runs(old, "kept = { [word('early', 1)] = 'found' }"));
	run_alone("save('late.lua', ('return { get = function(t) return t.%s end, other = function() end }')"
	          ":format(word('early', 1))) dofile 'late.lua'");
	struct skynet_vm *young = open_vm();
	assert_true(runs(old, "assert(require('late').get(kept) == 'found')"));
	const char *get = "return require('late').get", *other = "return require('late').other";
	assert_ptr_not_equal(proto_from(old, get), proto_from(young, get));
	assert_ptr_equal(proto_from(old, other), proto_from(young, other));

	// The copy and the string are ordinary objects: once they are gone, the state shares like any other.
	assert_true(runs(old, "kept, package.loaded.late = nil collectgarbage()"));
	assert_ptr_equal(proto_from(old, get), proto_from(young, get));
	skynet_vm_delete(old);
	skynet_vm_delete(young);
}

static void a_string_may_die_at_any_step_of_the_collector(void **unused) {
	(void)unused;
	run_alone("collectgarbage('incremental', 0, 1, 1)\n"
	          "for steps = 1, 400 do\n"
	          "  save(steps .. '.lua', 'return function() return \"dying_' .. steps .. '\" end')\n"
	          "  collectgarbage() collectgarbage 'stop'\n"
	          "  word('dying', steps)\n"
	          "  for _ = 1, steps do collectgarbage 'step' end\n"
	          "  local get = dofile(steps .. '.lua')\n"
	          "  assert(get() == word('dying', steps))\n"
	          "  collectgarbage() collectgarbage()\n"
	          "  assert(get() == word('dying', steps))\n"
	          "end");
}

static void the_memory_error_text_is_one_string(void **unused) {
	(void)unused;
	const char *check = "assert(dofile('memory.lua')() == 'not enough ' .. ('MEMORY'):lower())";
	run_alone("save('memory.lua', 'return function() return \"not enough memory\" end')");
	run_alone(check);
	run_alone(check);
}

static void debugging_sees_no_difference(void **unused) {
	(void)unused;
	const char *compare =
		"local function observe(chunk)\n"
		"  local seen, f = {}, chunk()\n"
		"  local co = coroutine.create(f)\n"
		"  debug.sethook(co, function(event, line) seen[#seen + 1] = event .. tostring(line) end, 'clr')\n"
		"  seen[#seen + 1] = select(2, coroutine.resume(co, 1)) .. debug.traceback(co)\n"
		"  local info = debug.getinfo(f, 'SuL')\n"
		"  assert(info.activelines[304])\n"
		"  return table.concat(seen) .. info.source .. info.linedefined .. info.lastlinedefined .. info.nups\n"
		"    .. debug.getlocal(f, 1) .. debug.getupvalue(f, 1) .. string.dump(chunk) .. string.dump(f, true)\n"
		"end\n"
		"local name = ('long'):rep(12) .. '.lua'\n"
		"local text = 'local outer = {}\\nreturn function(parameter)\\nlocal sum = parameter + 1.5'\n"
		"  .. ('\\n'):rep(301) .. 'return outer.absent.field + sum\\nend'\n"
		"save(name, text)\n"
		"assert(observe(loadfile(name)) == observe(load(text, '@' .. name)))";
	run_alone(compare);
	run_alone(compare);
}

static void shared_strings_are_values_in_weak_tables(void **unused) {
	(void)unused;
	run_alone("save('weak.lua', [[\n"
	          "local long = 'a constant that is longer than forty bytes, used as a key'\n"
	          "for _, mode in ipairs { 'generational', 'incremental' } do\n"
	          "  collectgarbage(mode)\n"
	          "  local keys, values = setmetatable({}, { __mode = 'k' }), setmetatable({}, { __mode = 'kv' })\n"
	          "  keys.short, keys[long], keys[{}] = { 1 }, { 2 }, 'short'\n"
	          "  values.short, values[long], values.dropped = long, 'short', {}\n"
	          "  collectgarbage 'step' collectgarbage()\n"
	          "  local rebuilt = long:sub(1, 9) .. long:sub(10)\n"
	          "  assert(keys[('SHORT'):lower()][1] == 1 and keys[rebuilt][1] == 2)\n"
	          "  assert(next(keys, next(keys, (next(keys)))) == nil)\n"
	          "  assert(values.short == rebuilt and values[rebuilt] == 'short' and values.dropped == nil)\n"
	          "end]]) dofile 'weak.lua'");
	run_alone("dofile 'weak.lua'");
}

static void a_reused_c_buffer_names_what_it_holds_now(void **unused) {
	(void)unused;
	struct skynet_vm *vm = open_vm();
	lua_State *L = skynet_vm_state(vm);
	assert_true(runs(vm, "save('fields.lua', 'return { [\"field\" .. 0] = 0, field1 = 1 }') t = dofile 'fields.lua'"));
	char name[] = "field0";
	lua_getglobal(L, "t");
	for (int i = 0; i < 30; i++) {
		name[5] = (char)('0' + i / 2 % 3);
		assert_int_equal(lua_getfield(L, 1, name), i / 2 % 3 == 2 ? LUA_TNIL : LUA_TNUMBER);
		assert_int_equal(lua_tointeger(L, -1), i / 2 % 3 == 1);
		lua_pop(L, 1);
		lua_gc(L, LUA_GCCOLLECT);
	}
	skynet_vm_delete(vm);
}

static const void *address_of_name(struct skynet_vm *vm, const char *name) {
	lua_State *L = skynet_vm_state(vm);
	lua_pushstring(L, name);
	lua_pushlstring(L, name, strlen(name));
	assert_ptr_equal(lua_topointer(L, -1), lua_topointer(L, -2));
	return lua_topointer(L, -1);
}

static void a_state_keeps_its_own_string_when_the_text_becomes_immortal(void **unused) {
	(void)unused;
	static const char name[] = "owned_before_it_was_shared";
	struct skynet_vm *owner = open_vm(), *older = open_vm();
	const void *own = address_of_name(owner, name);
	const void *immortal = intern_immortal(name, strlen(name));
	struct skynet_vm *newer = open_vm();
	assert_ptr_not_equal(own, immortal);
	assert_ptr_equal(address_of_name(newer, name), immortal);
	assert_ptr_equal(address_of_name(older, name), immortal);
	assert_ptr_equal(address_of_name(owner, name), own);
	skynet_vm_delete(owner);
	skynet_vm_delete(older);
	skynet_vm_delete(newer);
}

static void integers_concatenate_as_they_print(void **unused) {
	(void)unused;
	run_alone("for _, n in ipairs { 0, 7, -1, 10, -1000, 1234567890123, math.maxinteger, math.mininteger } do\n"
	          "  assert(n .. '' == ('%d'):format(n) and table.concat { n } == ('%d'):format(n))\n"
	          "end\n"
	          "assert(1.0 .. ' ' .. -0.5 .. ' ' .. 2^63 == '1.0 -0.5 9.2233720368548e+18')");
}

static void math_has_only_what_the_manual_lists(void **unused) {
	(void)unused;
	run_alone("local count = 0\n"
	          "for _ in pairs(math) do count = count + 1 end\n"
	          "assert(count == 27 and math.pow == nil and require 'math' == math and math.random(3, 3) == 3)");
}

// Lists all that can be reached from the registry and from strings, numbering objects so that aliases show.
static const char DESCRIBE[] =
	"local lines, numbers, count = {}, {}, 0\n"
	"local function visit(name, value)\n"
	"  local kind = type(value)\n"
	"  local object = kind == 'table' or kind == 'userdata' or kind == 'thread'\n"
	"    or kind == 'function' and debug.getupvalue(value, 1)\n"
	"  local known = object and numbers[value]\n"
	"  if object and not known then count = count + 1 numbers[value] = count end\n"
	"  lines[#lines + 1] = name .. '=' .. (object and kind .. numbers[value] or tostring(value))\n"
	"  if known or not object then return end\n"
	"  local keys = {}\n"
	"  for key in next, kind == 'table' and value or {} do keys[#keys + 1] = key end\n"
	"  table.sort(keys, function(a, b) return tostring(a) < tostring(b) end)\n"
	"  for _, key in ipairs(keys) do visit(key, value[key]) end\n"
	"  for i = 1, kind == 'function' and debug.getinfo(value).nups or 0 do\n"
	"    visit(i, (select(2, debug.getupvalue(value, i))))\n"
	"  end\n"
	"  visit('metatable', getmetatable(value))\n"
	"end\n"
	"visit('registry', debug.getregistry()) visit('strings', getmetatable '')\n"
	"return table.concat(lines, ' '), math.random(0)";

// `load` bypasses the cache, so it shows what Lua does by itself.
static void a_module_table_is_made_at_its_final_size(void **unused) {
	(void)unused;
	run_alone("local text = [[\n"
	          "  local count = ...\n"
	          "  local before = count() local M = {} local made = count() - before\n"
	          "  M.a, M.b = 1, 2 function M.c() end M.d = 4 M.e = 5 M.a = 6 M.b = 7 M.a = 8 M.b = 9\n"
	          "  local whole = count() - before\n"
	          "  before = count() do local empty = {} end\n"
	          "  do local other = M other.a, other.b = 1, 2 end\n"
	          "  return made, whole, count() - before]]\n"
	          "save('sized.lua', text)\n"
	          "collectgarbage 'stop'\n"
	          "local function count() return collectgarbage 'count' * 1024 end\n"
	          "table.unpack({}, 1, 200) load(text)(count) -- so that the stack has grown\n"
	          "local plain, cached = { load(text)(count) }, { loadfile 'sized.lua'(count) }\n"
	          "assert(cached[1] == plain[1] + 8 * 24 and cached[2] == plain[2] and cached[3] == plain[3],\n"
	          "  table.concat(plain, ' ') .. ' against ' .. table.concat(cached, ' '))");
}

static void *allocate_rationed(void *ration, void *block, size_t old_size, size_t size) {
	return size > 0 && (*(int *)ration)-- <= 0 ? NULL : skynet_lalloc(block, old_size, size);
}

// The sanitizers see whether what was allocated until then is freed.
static void a_copy_may_run_out_of_memory_at_any_block(void **unused) {
	(void)unused;
	const struct snapshot *taken = snapshot_take(open_libraries);
	lua_State *L = NULL;
	int blocks = 0, ration = 0;
	for (; L == NULL; blocks++) {
		ration = blocks;
		L = snapshot_copy(taken, allocate_rationed, &ration);
	}
	assert_in_range(blocks, 30, 100);
	ration = 1000;
	assert_int_equal(luaL_dostring(L, "assert(('a'):rep(2) == 'aa') collectgarbage()"), LUA_OK);
	lua_close(L);
}

static void copied_libraries_equal_opened_ones(void **unused) {
	(void)unused;
	struct skynet_vm *first = skynet_vm_new(NULL, snapshot), *second = skynet_vm_new(NULL, snapshot);
	lua_State *states[] = {skynet_vm_state(first), skynet_vm_state(second), luaL_newstate()};
	skynet_vm_openlibs(states[2]);
	for (int i = 0; i < 3; i++) {
		assert_int_equal(luaL_dostring(states[i], DESCRIBE), LUA_OK);
	}
	assert_non_null(strstr(lua_tostring(states[0], 1), " stdout=userdata"));
	assert_string_equal(lua_tostring(states[0], 1), lua_tostring(states[2], 1));
	assert_int_not_equal(lua_tointeger(states[0], 2), lua_tointeger(states[1], 2));
	assert_true(
		runs(first, "string.rep = nil for i = 1, 100 do os[i + 0.5], _G['g' .. i] = i, i end assert(os.time())"));
	assert_true(runs(second, "assert(('a'):rep(2) == 'aa' and '1' + 1 == 2 and os[1.5] == nil)"));
	skynet_vm_delete(first);
	skynet_vm_delete(second);
	lua_close(states[2]);
}

static void files_load_however_they_were_saved(void **unused) {
	(void)unused;
	const char *check =
		"local text = 'local a = 1\\nreturn debug.getinfo(1).currentline, [[x\\ny]]'\n"
		"local a, b = 1, 2\n"
		"save('marked.lua', '\\xEF\\xBB\\xBF#!/bin/lua\\r\\n' .. text:gsub('\\n', '\\r\\n'))\n"
		"save('binary.luac', string.dump(load(text)))\n"
		"save('stripped.luac', string.dump(load(text), true))\n"
		"save('none.luac', string.dump(function() return 7 end))\n"
		"save('two.luac', string.dump(function() return a, b end))\n"
		"save('empty.lua', '')\n"
		"for name, want in pairs { ['marked.lua'] = 3, ['binary.luac'] = 2, ['stripped.luac'] = -1 } do\n"
		"  local line, quoted = dofile(name)\n"
		"  assert(line == want and quoted == 'x\\ny', name)\n"
		"end\n"
		"assert(loadfile('none.luac', 'b', {})() == 7 and select('#', dofile 'empty.lua') == 0)\n"
		"local first, second = dofile 'two.luac'\n"
		"assert(first == _G and second == nil)\n"
		"assert(select(2, loadfile('binary.luac', 't')) == \"attempt to load a binary chunk (mode is 't')\")\n"
		"assert(select(2, loadfile('marked.lua', 'b')) == \"attempt to load a text chunk (mode is 'b')\")";
	run_alone(check);
	run_alone(check);
}

static void a_reload_publishes_only_what_changed(void **unused) {
	(void)unused;
	struct skynet_vm *vm = open_vm();
	assert_true(runs(vm, "save('same.lua', 'return 1') save('edited.lua', 'return 1') old = loadfile 'edited.lua'"));
	const Proto *same = proto_from(vm, "kept = loadfile 'same.lua' return kept");
	assert_true(runs(vm, "save('edited.lua', 'return 2') require('skynet.codecache').clear()"));
	assert_ptr_equal(proto_from(vm, "return loadfile 'same.lua'"), same);
	assert_true(runs(vm, "assert(dofile 'edited.lua' == 2 and old() == 1)"));
	skynet_vm_delete(vm);
}

enum { THREADS = 4, RACED_MODULES = 60 };

// Each thread makes a module's strings while another may be compiling it, and keeps some for the next module's turn.
static void *race(void *mode) {
	struct skynet_vm *lasting = open_vm();
	bool ok = runs(lasting, mode);
	for (int module = 1; ok && module <= RACED_MODULES; module++) {
		char code[600];
		(void)snprintf(code, sizeof code,
		               "local m, made = %d, {}\n"
		               "for i = 1, 100 do made[word('raced' .. m, i)] = i end\n"
		               "local module = require('raced' .. m)\n"
		               "for i = 1, 100 do\n"
		               "  local key = word('raced' .. m, i)\n"
		               "  assert(module[key](made) == i and made[key] == i)\n"
		               "end\n"
		               "if m %% 7 == 0 then require('skynet.codecache').clear() collectgarbage() end",
		               module);
		struct skynet_vm *brief = open_vm();
		ok = runs(brief, mode) && runs(module % 2 ? brief : lasting, code) && runs(module % 2 ? lasting : brief, code);
		skynet_vm_finish_startup(skynet_vm_state(brief));
		skynet_vm_delete(brief);
	}
	skynet_vm_delete(lasting);
	return ok ? mode : NULL;
}

static void threads_race_to_compile(void **unused) {
	(void)unused;
	run_alone("for m = 1, 60 do\n"
	          "  local lines = { 'local M = {}' }\n"
	          "  for i = 1, 100 do\n"
	          "    lines[i + 1] = ('function M.raced%d_%d(t) return t.raced%d_%d end'):format(m, i, m, i)\n"
	          "  end\n"
	          "  save('raced' .. m .. '.lua', table.concat(lines, '\\n') .. ' return M')\n"
	          "end");
	static char *const modes[] = {"collectgarbage 'restart'", "collectgarbage('incremental', 100) collectgarbage()"};
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++) {
		assert_int_equal(pthread_create(&threads[i], NULL, race, modes[i % 2]), 0);
	}
	int failures = 0;
	for (int i = 0; i < THREADS; i++) {
		void *outcome;
		pthread_join(threads[i], &outcome);
		failures += outcome == NULL;
	}
	assert_int_equal(failures, 0);
}

static int start_up(lua_State *L) {
	lua_pushfstring(L, "tight_%d", (int)lua_tointeger(L, 1));
	if (skynet_vm_loadfile(L, lua_pushfstring(L, "tight%d.lua", (int)lua_tointeger(L, 1)), NULL) != LUA_OK) {
		return lua_error(L);
	}
	lua_pushvalue(L, 2);
	lua_call(L, 1, 0);
	return 0;
}

// Each limit stops start-up at a later allocation, with an emergency collection before it. Every state conflicts with
// its file, so the copying of prototypes is cut short too.
static void memory_may_run_out_anywhere(void **unused) {
	(void)unused;
	enum { STEP = 16, MOST_ROUNDS = 1500 };
	run_alone("save('needed.lua', 'return { 1, 2, 3 }')\n"
	          "for i = 1, 1500 do save('tight' .. i .. '.lua', ([[\n"
	          "  package.path = './?.lua'\n"
	          "  local function outer() return function() return 'tight_%d' end end\n"
	          "  collectgarbage 'step'\n"
	          "  assert(outer()() == ... and #require 'needed' == 3)]]):format(i)) end");
	int successes = 0;
	for (int round = 1; successes < 20; round++) {
		assert_in_range(round, 1, MOST_ROUNDS);
		struct skynet_vm *vm = skynet_vm_new(NULL, snapshot);
		lua_State *L = skynet_vm_state(vm);
		size_t limit = skynet_vm_used(vm) + (size_t)round * STEP;
		skynet_vm_limit(vm, limit);
		lua_pushcfunction(L, start_up);
		lua_pushinteger(L, round);
		if (lua_pcall(L, 1, 0, 0) == LUA_OK) {
			successes++;
		} else {
			assert_non_null(strstr(lua_tostring(L, -1), "not enough memory"));
		}
		assert_in_range(skynet_vm_used(vm), 1, limit);
		assert_int_equal(skynet_vm_used(vm), lua_gc(L, LUA_GCCOUNT) * 1024 + lua_gc(L, LUA_GCCOUNTB));
		skynet_vm_finish_startup(L);
		skynet_vm_delete(vm);
	}
}

static void a_state_over_its_limit_can_shrink(void **unused) {
	(void)unused;
	struct skynet_vm *vm = open_vm();
	lua_State *L = skynet_vm_state(vm);
	assert_true(runs(vm, "local t = {} for i = 1, 1e4 do t[i] = word('many', i) end"));
	size_t before = skynet_vm_used(vm);
	skynet_vm_limit(vm, 1);
	assert_int_equal(skynet_vm_loadfile(L, "absent.lua", NULL), LUA_ERRMEM);
	lua_gc(L, LUA_GCCOLLECT);
	assert_true(skynet_vm_used(vm) < before / 4);
	skynet_vm_limit(vm, 0);
	assert_int_equal(skynet_vm_loadfile(L, "absent.lua", NULL), LUA_ERRFILE);
	skynet_vm_delete(vm);
}

static void growth_is_logged_at_each_doubling(void **unused) {
	(void)unused;
	struct skynet_vm *vm = open_vm();
	static const struct {
		size_t megabytes;
		int warnings;
	} steps[] = {{31, 0}, {2, 1}, {30, 1}, {2, 2}};
	for (size_t i = 0; i < sizeof steps / sizeof steps[0]; i++) {
		lua_newuserdatauv(skynet_vm_state(vm), steps[i].megabytes << 20, 0);
		assert_int_equal(log_count, steps[i].warnings);
	}
	assert_memory_equal(last_log, "Memory warning 65.0", 19);
	skynet_vm_delete(vm);
}

static void start_up_garbage_is_bounded_and_then_dropped(void **unused) {
	(void)unused;
	struct skynet_vm *vm = open_vm();
	assert_true(runs(vm, "for _ = 1, 3e5 do local _ = {} assert(collectgarbage 'count' < 5000) end"));
	skynet_vm_finish_startup(skynet_vm_state(vm));
	assert_in_range(skynet_vm_used(vm), 1, 14 * 1024);
	assert_true(runs(vm, "assert(collectgarbage 'isrunning' and collectgarbage 'incremental' == 'generational')"));
	skynet_vm_delete(vm);
}

static int finalized, finalized_before_callback;

static void callback(void *unused) {
	(void)unused;
	finalized_before_callback = finalized;
}

static int finalize(lua_State *L) {
	finalized += skynet_vm_after_close(L, callback, NULL);
	return 0;
}

static void an_after_close_callback_runs_after_the_last_finalizer(void **unused) {
	(void)unused;
	struct skynet_vm *vm = open_vm();
	lua_register(skynet_vm_state(vm), "finalize", finalize);
	assert_true(runs(vm, "local function new() return setmetatable({}, { __gc = finalize }) end\n"
	                     "new() collectgarbage() first, second = new(), new()"));
	skynet_vm_delete(vm);
	assert_int_equal(finalized_before_callback, 2);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(states_share_one_prototype),
		cmocka_unit_test(an_older_state_copies_only_what_conflicts),
		cmocka_unit_test(a_string_may_die_at_any_step_of_the_collector),
		cmocka_unit_test(the_memory_error_text_is_one_string),
		cmocka_unit_test(debugging_sees_no_difference),
		cmocka_unit_test(shared_strings_are_values_in_weak_tables),
		cmocka_unit_test(a_reused_c_buffer_names_what_it_holds_now),
		cmocka_unit_test(a_state_keeps_its_own_string_when_the_text_becomes_immortal),
		cmocka_unit_test(integers_concatenate_as_they_print),
		cmocka_unit_test(math_has_only_what_the_manual_lists),
		cmocka_unit_test(a_module_table_is_made_at_its_final_size),
		cmocka_unit_test(a_copy_may_run_out_of_memory_at_any_block),
		cmocka_unit_test(copied_libraries_equal_opened_ones),
		cmocka_unit_test(files_load_however_they_were_saved),
		cmocka_unit_test(a_reload_publishes_only_what_changed),
		cmocka_unit_test(threads_race_to_compile),
		cmocka_unit_test(memory_may_run_out_anywhere),
		cmocka_unit_test(a_state_over_its_limit_can_shrink),
		cmocka_unit_test(an_after_close_callback_runs_after_the_last_finalizer),
		cmocka_unit_test(growth_is_logged_at_each_doubling),
		cmocka_unit_test(start_up_garbage_is_bounded_and_then_dropped),
	};
	return cmocka_run_group_tests(tests, take_snapshot, NULL);
}

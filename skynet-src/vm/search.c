// Caches where modules and services were found. On a miss, Lua's own functions search and write the error message.
//
// A failed search is not cached, so a new file is found at once. There is one exception. `require` looks for a Lua file
// before it looks for a C module, and that failure stays cached as long as the C module's loader does.
#include "vm/search.h"

#include "vm/cache.h"
#include "vm/chunk.h"
#include "vm/intern.h"
#include "vm/segment.h"
#include "vm/sharing.h"
#include "vm/state.h"

#include <dlfcn.h>
#include <errno.h>
#include <lauxlib.h>
#include <lualib.h>
#include <stdatomic.h>
#include <string.h>

// The upvalue of the closures here. It is where Lua's searchers expect it, so they can run in our frame.
#define PACKAGE lua_upvalueindex(1)

enum { PRELOAD_SEARCHER = 1, LUA_SEARCHER, C_SEARCHER, ALL_IN_ONE_SEARCHER };

// Lua's own functions, the same in every state.
static _Atomic lua_CFunction searchpath, builtin_require, builtin_searchers[ALL_IN_ONE_SEARCHER + 1];

// What a search for a Lua file has pushed.
enum outcome {
	FOUND,   // the function and its file's name
	BROKEN,  // the error and the file's name
	MISSING, // the files that were tried, or nil for a cached C module
};

// Leaves the path on the stack.
static const char *package_path(lua_State *L, const char *field) {
	lua_getfield(L, PACKAGE, field);
	const char *path = lua_tostring(L, -1);
	if (path == NULL) {
		luaL_error(L, "'package.%s' must be a string", field);
	}
	return path;
}

static const char *immortal_text(const char *text) {
	const TString *string = intern_immortal(text, strlen(text));
	return string != NULL ? getstr(string) : NULL;
}

// Tries one template after another, to learn which it is. Pushes the file's name, or else the files that were tried.
static bool locate(lua_State *L, struct cache_key key, struct cache_value *value) {
	lua_pushliteral(L, "");
	for (const char *start = key.path;; start++) {
		size_t length = strcspn(start, LUA_PATH_SEP);
		lua_pushcfunction(L, searchpath);
		lua_pushstring(L, key.name);
		lua_pushlstring(L, start, length);
		lua_pushstring(L, key.kind == CACHED_SERVICE ? "" : ".");
		errno = 0;
		lua_call(L, 3, 2);
		if (!lua_isnil(L, -2)) {
			lua_pop(L, 1);
			lua_remove(L, -2);
			*value = (struct cache_value){.template_offset = (size_t)(start - key.path), .template_length = length};
			return true;
		}
		// Lua treats a file that it cannot open as absent. A later template might then find the wrong file.
		if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
			luaL_error(L, "cannot look for '%s': %s", key.name, strerror(errno));
		}
		lua_pushstring(L, start == key.path ? "" : "\n\t");
		lua_replace(L, -3);
		lua_concat(L, 3);
		start += length;
		if (*start == '\0') {
			return false;
		}
	}
}

static bool has_cached_loader(lua_State *L, const char *name) {
	struct cache_value value;
	bool cached = lua_getfield(L, PACKAGE, "cpath") == LUA_TSTRING &&
	              cache_get((struct cache_key){CACHED_C_MODULE, name, lua_tostring(L, -1)}, &value);
	lua_pop(L, 1);
	return cached;
}

static enum outcome find_lua(lua_State *L, struct cache_key key, struct cache_value *value) {
	enum cache_mode mode = cache_mode(L);
	if (mode != CACHE_OFF && cache_get(key, value)) {
		if (value->chunk != NULL) {
			chunk_push(L, value->chunk);
			lua_pushstring(L, value->filename);
			return FOUND;
		}
		if (has_cached_loader(L, key.name)) {
			lua_pushnil(L);
			return MISSING;
		}
	}
	uint64_t epoch = cache_epoch();
	if (!locate(L, key, value)) {
		if (mode == CACHE_ON && key.kind == CACHED_MODULE && has_cached_loader(L, key.name)) {
			cache_put(key, (struct cache_value){0}, epoch);
		}
		return MISSING;
	}
	const char *filename = lua_tostring(L, -1);
	int status = chunk_load(L, filename, NULL, &value->chunk);
	lua_insert(L, -2);
	if (key.kind == CACHED_MODULE && value->chunk != NULL) {
		((struct chunk *)value->chunk->contents)->module = immortal_text(key.name);
	}
	if (mode == CACHE_ON && value->chunk != NULL) {
		value->filename = immortal_text(filename);
		if (value->filename != NULL) {
			cache_put(key, *value, epoch);
		}
	}
	skynet_segment_release(value->chunk);
	return status == LUA_OK ? FOUND : BROKEN;
}

static enum outcome find_module(lua_State *L, const char *name) {
	struct cache_value value;
	return find_lua(L, (struct cache_key){CACHED_MODULE, name, package_path(L, "path")}, &value);
}

static int lua_searcher(lua_State *L) {
	const char *name = luaL_checkstring(L, 1);
	enum outcome outcome = find_module(L, name);
	if (outcome == BROKEN) {
		return luaL_error(L, "error loading module '%s' from file '%s':\n\t%s", name, lua_tostring(L, -1),
		                  lua_tostring(L, -2));
	}
	return outcome == FOUND ? 2 : 1;
}

static bool has_searcher(lua_State *L, int searchers, int position, lua_CFunction searcher) {
	lua_rawgeti(L, searchers, position);
	bool has = lua_tocfunction(L, -1) == searcher;
	lua_pop(L, 1);
	return has;
}

// Whether `require` would load the module, and would have to take it from lua_searcher if that finds it.
static bool goes_to_lua_searcher(lua_State *L, const char *name) {
	return lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE) == LUA_TTABLE &&
	       lua_getfield(L, -1, name) == LUA_TNIL &&
	       lua_getfield(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE) == LUA_TTABLE &&
	       lua_getfield(L, -1, name) == LUA_TNIL && lua_getfield(L, PACKAGE, "searchers") == LUA_TTABLE &&
	       has_searcher(L, -1, PRELOAD_SEARCHER, builtin_searchers[PRELOAD_SEARCHER]) &&
	       has_searcher(L, -1, LUA_SEARCHER, lua_searcher);
}

// Runs a cached module at once. Lua's own `require` would first write why each earlier searcher has failed, and that
// garbage would lie between the module's objects for the life of the service.
static int require(lua_State *L) {
	enum { NAME = 1, LOADED, FILENAME };
	const char *name = luaL_checkstring(L, NAME);
	lua_settop(L, NAME);
	struct cache_value value;
	if (!goes_to_lua_searcher(L, name) || cache_mode(L) == CACHE_OFF ||
	    !cache_get((struct cache_key){CACHED_MODULE, name, package_path(L, "path")}, &value) || value.chunk == NULL) {
		return builtin_require(L);
	}
	lua_settop(L, LOADED);
	chunk_push(L, value.chunk);
	lua_pushstring(L, value.filename);
	lua_insert(L, FILENAME);
	lua_pushvalue(L, NAME);
	lua_pushvalue(L, FILENAME);
	lua_call(L, 2, 1);
	if (lua_isnil(L, -1) && lua_getfield(L, LOADED, name) == LUA_TNIL) {
		lua_pushboolean(L, true);
	}
	lua_setfield(L, LOADED, name);
	lua_getfield(L, LOADED, name);
	lua_pushvalue(L, FILENAME);
	return 2;
}

// Caches the loader and the file's name that are on top of the stack.
static void remember_loader(lua_State *L, struct cache_key key, bool all_in_one, uint64_t epoch) {
	struct cache_value value = {
		.open = lua_tocfunction(L, -2), .filename = immortal_text(lua_tostring(L, -1)), .all_in_one = all_in_one};
	// This reference is never closed, so the library outlives the state that opened it.
	if (value.filename == NULL || dlopen(value.filename, RTLD_NOW | RTLD_NOLOAD) == NULL) {
		return;
	}
	cache_put(key, value, epoch);
	vm_note_cache_addition(L);
	// Now that the loader is cached, the absence of a Lua file can be cached too.
	int top = lua_gettop(L);
	if (lua_getfield(L, PACKAGE, "path") == LUA_TSTRING) {
		find_module(L, key.name);
	}
	lua_settop(L, top);
}

static int search_c(lua_State *L, bool all_in_one) {
	enum cache_mode mode = cache_mode(L);
	struct cache_key key = {CACHED_C_MODULE, luaL_checkstring(L, 1), NULL};
	key.path = package_path(L, "cpath");
	struct cache_value value;
	bool known = mode != CACHE_OFF && cache_get(key, &value);
	if (known && value.all_in_one == all_in_one) {
		lua_pushcfunction(L, value.open);
		lua_pushstring(L, value.filename);
		return 2;
	}
	if (known && value.all_in_one) {
		return 0;
	}
	uint64_t epoch = cache_epoch();
	int results = builtin_searchers[all_in_one ? ALL_IN_ONE_SEARCHER : C_SEARCHER](L);
	if (results == 2 && mode == CACHE_ON && !known) {
		remember_loader(L, key, all_in_one, epoch);
	}
	return results;
}

static int c_searcher(lua_State *L) {
	return search_c(L, false);
}

static int all_in_one_searcher(lua_State *L) {
	return search_c(L, true);
}

// search(name) looks for a module on package.path; search(name, templates) for a service, whose dots stay dots.
// Returns the function, its file's name and, for a service, the template that matched. Or else nil, the reason and, if
// there is a file, its name.
static int search(lua_State *L) {
	struct cache_key key = {CACHED_SERVICE, luaL_checkstring(L, 1), NULL};
	key.path = luaL_optstring(L, 2, NULL);
	struct cache_value value;
	enum outcome outcome = key.path ? find_lua(L, key, &value) : find_module(L, key.name);
	if (outcome != FOUND) {
		int results = outcome == BROKEN ? 3 : 2;
		lua_pushnil(L);
		lua_insert(L, -results);
		return results;
	}
	if (key.path == NULL) {
		return 2;
	}
	lua_pushlstring(L, key.path + value.template_offset, value.template_length);
	return 3;
}

static void replace_searcher(lua_State *L, int package, int position, lua_CFunction searcher) {
	lua_rawgeti(L, package + 1, position);
	builtin_searchers[position] = lua_tocfunction(L, -1);
	lua_copy(L, package, -1);
	lua_pushcclosure(L, searcher, 1);
	lua_rawseti(L, package + 1, position);
}

void search_install(lua_State *L) {
	lua_getglobal(L, LUA_LOADLIBNAME);
	int package = lua_gettop(L);
	lua_getfield(L, package, "searchers");
	lua_rawgeti(L, package + 1, PRELOAD_SEARCHER);
	builtin_searchers[PRELOAD_SEARCHER] = lua_tocfunction(L, -1);
	replace_searcher(L, package, LUA_SEARCHER, lua_searcher);
	replace_searcher(L, package, C_SEARCHER, c_searcher);
	replace_searcher(L, package, ALL_IN_ONE_SEARCHER, all_in_one_searcher);
	lua_getfield(L, package, "searchpath");
	searchpath = lua_tocfunction(L, -1);
	lua_getglobal(L, "require");
	builtin_require = lua_tocfunction(L, -1);
	lua_settop(L, package);
	lua_pushvalue(L, package);
	lua_pushcclosure(L, require, 1);
	lua_setglobal(L, "require");
	lua_pushcclosure(L, search, 1);
}

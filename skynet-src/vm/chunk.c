// Loads Lua files through the code cache.
//
// On a miss, the file is compiled in a temporary state and copied into a segment. If the bytecode equals that of the
// file's previous version, the old segment is used again. Threads may compile the same file at once, but they publish
// under a lock, so all get the same chunk. On any failure the calling state loads the file itself.
#include "vm/chunk.h"

#include "base/buffer.h"
#include "vm/cache.h"
#include "vm/holds.h"
#include "vm/proto.h"
#include "vm/state.h"
#include "vm/versions.h"

#include <lauxlib.h>
#include <lundump.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

// The arguments and results of a protected load.
struct source {
	const char *path, *mode;
	bool is_binary;
	const char *text; // belongs to the state that compiled it
	size_t text_size;
	int status;
};

// Incremented only after the chunk's strings have become shared.
static _Atomic uint64_t published;

static pthread_mutex_t publishing = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool has_pins;

uint64_t chunk_count(void) {
	return atomic_load(&published);
}

void chunk_push(lua_State *L, struct skynet_segment *segment) {
	ASSERT(segment->is_code && segment->is_finished);
	holds_add(L, segment);
	const struct chunk *chunk = segment->contents;
	const struct skynet_vm *vm = vm_of(L);
	proto_push(L, chunk->proto, vm == NULL || vm->chunks_at_creation < chunk->number);
	G(L)->holds->incoming = NULL;
}

// Runs `step` with `data` as its only argument, and leaves its one result or its error on the stack.
static int protect(lua_State *L, lua_CFunction step, const void *data) {
	lua_pushcfunction(L, step);
	lua_pushlightuserdata(L, (void *)data);
	return lua_pcall(L, 1, 1, 0);
}

static bool allows(const char *mode, char kind) {
	return mode == NULL || strchr(mode, kind) != NULL;
}

// Reads the file into the state's memory. As Lua does, it skips a byte-order mark, and a first line that starts with #.
static bool read_text(lua_State *scratch, struct source *source) {
	const size_t room = source->text_size + 1; // if that is filled, the file has grown
	char *text = lua_newuserdatauv(scratch, room, 0);
	FILE *file = fopen(source->path, "rb");
	if (file == NULL) {
		return false;
	}
	const char *end = text + fread(text, 1, room, file);
	const bool is_whole = feof(file) && !ferror(file);
	(void)fclose(file);
	if (end - text >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0) {
		text += 3;
	}
	if (text < end && *text == '#') {
		while (text < end && *text != '\n') {
			text++;
		}
	}
	source->text = text;
	source->text_size = (size_t)(end - text);
	return is_whole;
}

// Leaves the function, and keeps the text alive in the registry.
static int compile(lua_State *scratch) {
	struct source *source = lua_touserdata(scratch, 1);
	if (allows(source->mode, 't') && read_text(scratch, source)) {
		luaL_ref(scratch, LUA_REGISTRYINDEX);
		const char *name = lua_pushfstring(scratch, "@%s", source->path);
		if (luaL_loadbufferx(scratch, source->text, source->text_size, name, "t") == LUA_OK) {
			return 1;
		}
	}
	*source = (struct source){source->path, source->mode, .is_binary = true, .text = ""};
	return allows(source->mode, 'b') && luaL_loadfilex(scratch, source->path, "b") == LUA_OK;
}

static int collect_bytes(lua_State *L, const void *bytes, size_t size, void *buffer) {
	(void)L;
	return !buffer_append(buffer, bytes, size);
}

static bool is_unchanged(lua_State *scratch, const Proto *proto, const struct chunk *earlier, bool from_binary) {
	struct buffer now = {0}, before = {0};
	bool same = earlier->from_binary == from_binary && luaU_dump(scratch, proto, collect_bytes, &now, false) == 0 &&
	            luaU_dump(scratch, earlier->proto, collect_bytes, &before, false) == 0 && now.size == before.size &&
	            memcmp(now.data, before.data, now.size) == 0;
	buffer_free(&now);
	buffer_free(&before);
	return same;
}

static struct skynet_segment *share(Proto *proto, const struct source *source, enum string_use use) {
	proto_number(proto, 0);
	struct skynet_segment *segment = segment_new_for_code();
	struct chunk *chunk = segment != NULL ? skynet_segment_allocate(segment, sizeof *chunk + source->text_size) : NULL;
	Proto *copy = chunk != NULL ? proto_share(segment, proto, use) : NULL;
	if (copy == NULL) {
		skynet_segment_release(segment);
		return NULL;
	}
	const char *text = memcpy(chunk + 1, source->text, source->text_size);
	*chunk =
		(struct chunk){copy, atomic_fetch_add(&published, 1) + 1, source->is_binary, text, source->text_size, NULL};
	segment->contents = chunk;
	segment->is_retired = true; // until the cache takes it
	segment_finish(segment);
	if (!versions_add(segment, chunk->number, use != STRING_CONSTANT)) {
		skynet_segment_release(segment);
		return NULL;
	}
	return segment;
}

struct skynet_segment *chunk_new(lua_State *scratch, const char *text, size_t size) {
	Proto *proto = clLvalue(value_at(scratch, -1))->p;
	proto_presize_tables(proto);
	pthread_mutex_lock(&publishing);
	struct skynet_segment *segment = share(proto, &(struct source){.text = text, .text_size = size}, STRING_BULK_KEY);
	pthread_mutex_unlock(&publishing);
	return segment;
}

void chunk_pin(const char *real_path, struct skynet_segment *chunk) {
	atomic_store(&has_pins, true);
	cache_put((struct cache_key){CACHED_FIX, real_path, ""}, (struct cache_value){.chunk = chunk}, cache_epoch());
}

// A new reference to what a hot fix has pinned for the file, or NULL.
static struct skynet_segment *find_pinned(struct cache_key key) {
	const uint64_t epoch = cache_epoch();
	char *real_path = atomic_load(&has_pins) ? realpath(key.name, NULL) : NULL;
	struct cache_value value = {0};
	if (real_path != NULL && cache_get((struct cache_key){CACHED_FIX, real_path, ""}, &value)) {
		cache_put(key, value, epoch);
	}
	free(real_path);
	return value.chunk;
}

// Caches the function on top of `scratch`, unless another thread has cached the file meanwhile. Gives a new reference.
static struct skynet_segment *publish(lua_State *scratch, struct cache_key key, const struct source *source,
                                      uint64_t epoch) {
	Proto *proto = clLvalue(value_at(scratch, -1))->p;
	proto_presize_tables(proto);
	struct cache_value value;
	pthread_mutex_lock(&publishing);
	if (!cache_get(key, &value)) {
		bool is_reload = cache_get_earlier(key, &value.chunk);
		if (value.chunk == NULL || !is_unchanged(scratch, proto, value.chunk->contents, source->is_binary)) {
			skynet_segment_release(value.chunk);
			value.chunk = share(proto, source, is_reload ? STRING_BULK_KEY : STRING_CONSTANT);
		}
		if (value.chunk != NULL) {
			cache_put(key, value, epoch);
		}
	}
	pthread_mutex_unlock(&publishing);
	return value.chunk;
}

// NULL on any failure. The caller then loads the file itself, and so gets Lua's own error.
static struct skynet_segment *compile_and_publish(struct cache_key key, const char *mode) {
	uint64_t epoch = cache_epoch();
	// Only regular files are cached, because a pipe could not be read again after a failure.
	struct stat status;
	lua_State *scratch = stat(key.name, &status) == 0 && S_ISREG(status.st_mode) ? luaL_newstate() : NULL;
	if (scratch == NULL) {
		return NULL;
	}
	lua_gc(scratch, LUA_GCSTOP);
	struct source source = {.path = key.name, .mode = mode, .text_size = (size_t)status.st_size};
	bool compiled = protect(scratch, compile, &source) == LUA_OK && lua_isfunction(scratch, -1);
	struct skynet_segment *chunk = compiled ? publish(scratch, key, &source, epoch) : NULL;
	lua_close(scratch);
	return chunk;
}

static struct skynet_segment *find(lua_State *L, const char *path, const char *mode) {
	enum cache_mode caching = path ? cache_mode(L) : CACHE_OFF;
	struct cache_key key = {CACHED_FILE, path, ""};
	struct cache_value value;
	if (caching != CACHE_OFF && cache_get(key, &value)) {
		return value.chunk;
	}
	struct skynet_segment *chunk = caching != CACHE_OFF ? find_pinned(key) : NULL;
	if (chunk != NULL || caching != CACHE_ON) {
		return chunk;
	}
	chunk = compile_and_publish(key, mode);
	if (chunk != NULL) {
		vm_note_cache_addition(L);
	}
	return chunk;
}

static int load_step(lua_State *L) {
	struct source *source = lua_touserdata(L, 1);
	source->status = luaL_loadfilex(L, source->path, source->mode);
	return 1;
}

static int push_step(lua_State *L) {
	struct skynet_segment *segment = lua_touserdata(L, 1);
	lua_pushliteral(L, ""); // lets the collector run a step, which nothing else in a cached load does
	skynet_segment_retain(segment);
	chunk_push(L, segment);
	return 1;
}

int chunk_load(lua_State *L, const char *path, const char *mode, struct skynet_segment **cached) {
	*cached = find(L, path, mode);
	const struct chunk *chunk = *cached != NULL ? (*cached)->contents : NULL;
	if (chunk != NULL && allows(mode, chunk->from_binary ? 'b' : 't')) {
		return protect(L, push_step, *cached);
	}
	skynet_segment_release(*cached);
	*cached = NULL;
	// Even luaL_loadfilex raises, when it has no memory for the file's name.
	struct source source = {.path = path, .mode = mode};
	int status = protect(L, load_step, &source);
	return status != LUA_OK ? status : source.status;
}

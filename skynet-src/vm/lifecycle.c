// Creates and closes a service's Lua state, and sets the pace of its garbage collector.
#include "base/assert.h"
#include "skynet_vm.h"
#include "vm/chunk.h"
#include "vm/intern.h"
#include "vm/libraries.h"
#include "vm/snapshot.h"
#include "vm/state.h"

#include <stdio.h>
#include <stdlib.h>

enum {
	START_UP_ALLOWANCE_KB = 4096,
	// A state with more strings than this holds data, and not only the names that its code uses.
	MOST_STRINGS_TO_SHARE = 1024,
};

// Writes to stderr, because Lua aborts before the logger could run.
static int explain_panic(lua_State *L) {
	const char *message = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "not a string";
	(void)fprintf(stderr, "skynet: unprotected Lua error: %s\n", message);
	return 0;
}

const struct skynet_vm_snapshot *skynet_vm_snapshot(lua_CFunction open) {
	return (const void *)snapshot_take(open);
}

static lua_State *copy_state(struct skynet_vm *vm, const struct snapshot *snapshot) {
	lua_State *L = snapshot_copy(snapshot, vm_allocate_packed, vm);
	if (L == NULL) {
		return NULL;
	}
	lua_setallocf(L, vm_allocate, vm);
	lua_pushcfunction(L, libraries_seed_random);
	if (lua_pcall(L, 0, 0, 0) != LUA_OK) {
		lua_close(L);
		return NULL;
	}
	return L;
}

struct skynet_vm *skynet_vm_new(struct skynet_context *owner, const struct skynet_vm_snapshot *snapshot) {
	struct skynet_vm *vm = malloc(sizeof *vm);
	if (vm == NULL) {
		return NULL;
	}
	vm_init(vm, owner, chunk_count());
	vm->L = snapshot != NULL ? copy_state(vm, (const void *)snapshot) : lua_newstate(vm_allocate, vm);
	if (vm->L == NULL) {
		small_heap_close(&vm->heap);
		free(vm);
		return NULL;
	}
	lua_atpanic(vm->L, explain_panic);
	lua_gc(vm->L, LUA_GCGEN, 0, 0);
	// A negative step is credit. Unlike stopping the collector, it bounds the garbage of a main chunk that runs long.
	lua_gc(vm->L, LUA_GCSTEP, -START_UP_ALLOWANCE_KB);
	return vm;
}

struct close_callback {
	struct close_callback *next;
	void (*run)(void *argument);
	void *argument;
};

bool skynet_vm_after_close(lua_State *L, void (*run)(void *argument), void *argument) {
	struct skynet_vm *vm = vm_of(L);
	struct close_callback *callback = vm != NULL && vm->closing ? malloc(sizeof *callback) : NULL;
	if (callback != NULL) {
		*callback = (struct close_callback){vm->close_callbacks, run, argument};
		vm->close_callbacks = callback;
	}
	return callback != NULL;
}

void skynet_vm_delete(struct skynet_vm *vm) {
	ASSERT(!vm->closing);
	vm->closing = true;
	lua_close(vm->L);
	small_heap_close(&vm->heap);
	for (struct close_callback *callback = vm->close_callbacks, *next; callback != NULL; callback = next) {
		next = callback->next;
		callback->run(callback->argument);
		free(callback);
	}
	free(vm);
}

lua_State *skynet_vm_state(const struct skynet_vm *vm) {
	return vm->L;
}

// A generational collector leaves a stack, and its list of frames, as deep as they have ever been.
void skynet_vm_shrink_stack(lua_State *L) {
	lua_Debug frame;
	if (lua_gettop(L) > 0 || lua_getstack(L, 0, &frame)) {
		return;
	}
	luaD_reallocstack(L, BASIC_STACK_SIZE, false);
	while (L->nci > 1) {
		luaE_shrinkCI(L); // by half
	}
}

void skynet_vm_shrink_heap(struct skynet_vm *vm) {
	small_heap_shrink(&vm->heap);
}

void skynet_vm_finish_startup(lua_State *L) {
	skynet_vm_shrink_stack(L);
	struct skynet_vm *vm = vm_of(L);
	if (vm != NULL) {
		vm->pace = (struct pace){0};
	}
	lua_gc(L, LUA_GCRESTART);
	lua_gc(L, LUA_GCCOLLECT);
	// The strings still alive are names that no Lua file has as constants, such as those of C functions and of the
	// service.
	if (vm != NULL && vm->added_to_cache) {
		intern_share_all(L, MOST_STRINGS_TO_SHARE);
	}
}

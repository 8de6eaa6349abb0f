// Marks the lines of lualib/ and service/ that run. Only the daemon that `make coverage` builds contains it.
// Lua calls no hook inside a finalizer or another hook, so those lines stay unmarked.
#include "skynet_vm.h"

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// MARKS_FILE is an array of these, sorted by path, which `report --reset` writes. Every daemon maps it, so that one
// that is killed loses nothing.
struct script {
	char path[128];
	unsigned char has_run[3968]; // by line
};

static struct script *scripts;
static size_t script_count;

__attribute__((constructor)) static void map_marks(void) {
	int fd = open(MARKS_FILE, O_RDWR | O_CLOEXEC);
	size_t size = (size_t)lseek(fd, 0, SEEK_END);
	if (fd < 0 || (scripts = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED) {
		err(EXIT_FAILURE, "%s", MARKS_FILE);
	}
	script_count = size / sizeof *scripts;
	close(fd);
}

static int compare_path(const void *path, const void *script) {
	return strcmp(path, ((const struct script *)script)->path);
}

static struct script *script_of(const char *source) {
	const char *path = strstr(source, "/lualib/");
	if (path == NULL) {
		path = strstr(source, "/service/");
	}
	return path != NULL ? bsearch(path + 1, scripts, script_count, sizeof *scripts, compare_path) : NULL;
}

static void mark_line(lua_State *L, lua_Debug *frame) {
	lua_getinfo(L, "S", frame);
	struct script *script = frame->source[0] == '@' ? script_of(frame->source) : NULL;
	if (script != NULL && (size_t)frame->currentline < sizeof script->has_run) {
		script->has_run[frame->currentline] = 1;
	}
}

// The linker's --wrap sends the dispatcher's call here. Coroutines inherit the hook.
struct skynet_vm *real_vm_new(struct skynet_context *owner,
                              const struct skynet_vm_snapshot *snapshot) __asm__("__real_skynet_vm_new");
struct skynet_vm *hooked_vm_new(struct skynet_context *owner,
                                const struct skynet_vm_snapshot *snapshot) __asm__("__wrap_skynet_vm_new");

struct skynet_vm *hooked_vm_new(struct skynet_context *owner, const struct skynet_vm_snapshot *snapshot) {
	struct skynet_vm *vm = real_vm_new(owner, snapshot);
	if (vm != NULL) {
		lua_sethook(skynet_vm_state(vm), mark_line, LUA_MASKLINE, 0);
	}
	return vm;
}

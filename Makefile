# Builds the daemon, its C services and its Lua C modules. docs/contributing.md lists the targets and variables.

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDEXPANSION:
.PHONY: all default linux freebsd macosx jemalloc update3rd run run-cluster bots clean cleanall packages-present FORCE

ifneq ($(filter 3.%,$(MAKE_VERSION)),)
$(error The build needs GNU make 4. On macOS, install Homebrew's make, and run gmake)
endif

include skynet-src/os/system.mk

# What is built, and from what

# Folders of lualib-src/ that the daemon contains, and those that become luaclib/NAME.so. The rest make luaclib/skynet.so.
# skynet_NAME is built from the folder NAME. luaclib/ has no subfolders, because scripts deploy it as luaclib/*.so.
PRELOADED := core pack
OWN_LIBRARY := agent_manager bson client md5 skynet_crypt sproto ltls skynet_sqlite
OPENSSL_CRYPTO := -lcrypto
OPENSSL_TLS := -lssl
# LIBS_NAME is what NAME.so links besides its own code.
# Shared data, and the code that reads it, must outlast the service that loaded them.
LIBS_skynet := $(KEEP_LOADED)
LIBS_client := $(OPENSSL_CRYPTO)
LIBS_skynet_crypt := $(OPENSSL_CRYPTO)
LIBS_md5 := $(OPENSSL_CRYPTO)
# The system's certificates are read once, for every service.
LIBS_ltls := $(OPENSSL_TLS) $(OPENSSL_CRYPTO) $(KEEP_LOADED)
# sproto's slots must outlast the service that filled them.
LIBS_sproto := $(KEEP_LOADED)
LIBS_skynet_sqlite := -lsqlite3

in_lualib_src = $(wildcard $(1:%=lualib-src/%/*.c))
folders_of = $(sort $(notdir $(patsubst %/,%,$(dir $1))))

CORE_SOURCES := $(filter-out $(OTHER_POLLERS),$(wildcard skynet-src/*/*.c)) $(call in_lualib_src,$(PRELOADED))
EXAMPLE_SOURCES := $(sort $(shell find examples -name '*.c' 2>/dev/null))
SERVICES := $(patsubst service_%,%,$(basename $(notdir $(wildcard service-src/*.c)))) \
	$(basename $(notdir $(EXAMPLE_SOURCES))) $(call folders_of,$(wildcard service-src/*/*.c))
ALL_IN_ONE := $(filter-out $(PRELOADED) state durable $(OWN_LIBRARY:skynet_%=%),$(call folders_of,$(call in_lualib_src,*)))
LIBRARIES := $(if $(ALL_IN_ONE),skynet) $(OWN_LIBRARY)
FOLDERS_skynet := $(ALL_IN_ONE)
FOLDERS_client := client crypt
FOLDERS_agent_manager := durable state pack

service_sources = $(wildcard service-src/$1.c service-src/service_$1.c service-src/$1/*.c) \
	$(filter %/$1.c,$(EXAMPLE_SOURCES))
library_sources = $(call in_lualib_src,$(or $(FOLDERS_$1),$(1:skynet_%=%))) $(KEEP_LOADED_SOURCE)
MODULE_SOURCES := $(wildcard service-src/*.c service-src/*/*.c) $(call in_lualib_src,*)

# Where it goes. The daemon finds its files beside itself, so a sanitized build is a whole tree of its own.

IS_CLANG := $(findstring clang,$(shell $(CC) --version 2>/dev/null))

ifeq ($(SANITIZE),)
BUILD := build
TREE := .
# The tests link the plain code of these objects, which clang leaves out.
LTO := $(if $(IS_CLANG),,-flto=auto -ffat-lto-objects --param=inline-unit-growth=200)
else ifeq ($(SANITIZE),coverage)
BUILD := build/coverage
SANITIZER := --coverage -fprofile-update=atomic
CFLAGS ?= -Og
else ifeq ($(SANITIZE),address)
BUILD := build/asan
SANITIZER := -fsanitize=address,undefined -fno-sanitize-recover=all
else ifeq ($(SANITIZE),thread)
BUILD := build/tsan
SANITIZER := -fsanitize=thread $(if $(IS_CLANG),,-Wno-tsan)
else ifeq ($(SANITIZE),fuzz)
BUILD := build/fuzz
SANITIZER := -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
else
$(error SANITIZE is "$(SANITIZE)"; it can be "address" or "thread")
endif

ifneq ($(SANITIZE),)
TREE := $(BUILD)
SCRIPT_LINKS := $(TREE)/service $(TREE)/lualib
endif

ifneq ($(filter -fsanitize=%,$(SANITIZER)),)
SANITIZER += -DSKYNET_SANITIZED -fno-omit-frame-pointer
ALLOCATOR :=
endif

# Every build that exists only for tests checks assertions. The plain build is tested as it is shipped, without them.
ASSERTS := $(if $(SANITIZE)$(PORTABLE),-DSKYNET_ASSERTS)

# A project that has this tree as a folder may send the results elsewhere.
DAEMON := $(or $(SKYNET_BUILD_PATH),$(TREE))/skynet
SERVICE_FOLDER := $(or $(CSERVICE_PATH),$(TREE)/cservice)
LIBRARY_FOLDER := $(or $(LUA_CLIB_PATH),$(TREE)/luaclib)
SERVICE_FILES := $(SERVICES:%=$(SERVICE_FOLDER)/%.so)
LIBRARY_FILES := $(LIBRARIES:%=$(LIBRARY_FOLDER)/%.so)

objects = $(1:%.c=$(BUILD)/obj/%.o)

include 3rd/lua.mk
include 3rd/libraries.mk

# How

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wundef -Wvla -Wformat=2 -Wno-format-nonliteral -Wstrict-prototypes \
	-Wold-style-definition -Wpointer-arith -Wredundant-decls
LANGUAGE := -std=c11 -D_GNU_SOURCE -Iskynet-src -Ilualib-src $(LUA_CFLAGS) $(LIBRARY_CFLAGS) $(CPPFLAGS) \
	$(SKYNET_DEFINES) $(SYSTEM_DEFINES)
# A processor remembers far more conditional jumps than indirect ones, and a node runs much code between two messages.
JUMPS := -fno-jump-tables
CODEGEN = -pthread $(JUMPS) $(NO_PLT) -fstack-protector-strong $(LTO) $(SANITIZER) $(ASSERTS) $(CFLAGS) $(MYCFLAGS)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(CODEGEN)
LINK = $(CC) $(CODEGEN) $(LIBRARY_LDFLAGS) $(LDFLAGS)

EXPORTS := skynet_* lua* socket_info_* malloc calloc realloc reallocarray free memalign aligned_alloc posix_memalign \
	valloc pvalloc malloc_usable_size malloc_conf free_sized free_aligned_sized mallocx rallocx xallocx sallocx dallocx \
	sdallocx nallocx
# Those of malloc_hook.h.
EXPORTS += malloc_used_memory malloc_memory_block malloc_current_memory memory_info_dump mallctl_* dump_c_mem \
	dump_mem_lua
PROGRAM_LDFLAGS := $(call export_only,$(EXPORTS))
PROGRAM_LIBS := $(ALLOCATOR) $(SYSTEM_LIBS) $(SKYNET_LIBS)

# `make V=1` shows whole commands.
step = $(if $(V),,@printf '  %-6s %s\n' $1 $(or $2,$@) &&) mkdir -p $(@D) &&
# Rewrites the target only when its text changes, which rebuilds what depends on it.
record = @mkdir -p $(@D) && echo '$(subst ',,$1)' >$@.new && if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi
# A second make, which sees the packages that the first one installed.
REMAKE_FLAGS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN))

version_script = $(BUILD)/exports/$(subst /,-,$@).map
define link_module
@mkdir -p $(BUILD)/exports && \
	echo '{ global: luaopen_*; $(foreach entry,create init release signal,$(*F)_$(entry);) local: *; };' \
	>$(version_script)
$(call step,LINK) $(LINK) $(call module_ldflags,$(version_script)) -o $@ $(filter %.o,$^) $(LIBS_$(*F)) -lm
endef

archive = $(call step,AR) rm -f $@ && $(AR) qcs $@ $(filter %.o,$^)

all: $(DAEMON) $(BUILD)/libskynet.a $(LUA_LIBRARY) $(SERVICE_FILES) $(LIBRARY_FILES) $(LIBRARY_FOLDER)/lpeg.so \
	$(LUA_STANDALONE) $(SCRIPT_LINKS)

# The original's targets, which projects' scripts call. jemalloc is the system's, and there are no submodules.
default $(SYSTEM): all
jemalloc update3rd: ;
$(filter-out $(SYSTEM),linux freebsd macosx):
	@echo "make $@ builds on that system only. Here, run: make $(SYSTEM)" >&2; exit 1

run:
	@3rd/packages install build
	@$(MAKE) $(REMAKE_FLAGS) all
	@exec $(DAEMON) examples/config

run-cluster:
	@3rd/packages install build cluster
	@$(MAKE) $(REMAKE_FLAGS) all
	@exec python3 examples/game-cluster/run.py

# Players for the game that `make run` or `make run-cluster` has started.
BOTS ?= 200
DURATION ?= 60
bots:
	@PYTHONPATH=test python3 -B -m support.bots --bots=$(BOTS) --seconds=$(DURATION)

# The folders of modules may be a project's own, so their other files stay.
clean:
	rm -rf build
	rm -f $(DAEMON) $(SERVICE_FOLDER)/*.so $(LIBRARY_FOLDER)/*.so

cleanall: clean
	rm -rf 3rd/lua

$(DAEMON): $(call objects,skynet-src/main.c $(CORE_SOURCES)) $(LUA_OBJECTS) $(BUILD)/link-inputs
	$(call step,LINK) $(LINK) $(PROGRAM_LDFLAGS) -o $@ $(filter %.o,$^) $(PROGRAM_LIBS)

$(BUILD)/libskynet.a: $(call objects,$(CORE_SOURCES)) $(BUILD)/link-inputs
	$(archive)

$(SERVICE_FILES): $(SERVICE_FOLDER)/%.so: $$(call objects,$$(call service_sources,$$*)) $(BUILD)/link-inputs
	$(link_module)

$(LIBRARY_FILES): $(LIBRARY_FOLDER)/%.so: $$(call objects,$$(call library_sources,$$*)) $(BUILD)/link-inputs
	$(link_module)

$(SCRIPT_LINKS):
	@mkdir -p $(@D) && ln -sfn ../../$(@F) $@

MESSAGE_PATH := answer call dispatch event outgoing task wait
PLACEMENT := -fPIC $(NO_INTERPOSITION)
$(BUILD)/obj/skynet-src/%.o: PLACEMENT := -fPIE
# Every message passes through these files, which take in most functions of Lua's API.
$(call objects,$(MESSAGE_PATH:%=lualib-src/core/%.c)): PLACEMENT := -fPIE $(if $(LTO),--param=max-inline-insns-auto=60)
$(BUILD)/obj/skynet-src/os/module/%.o: PLACEMENT := -fPIC
# These define malloc, so the compiler must not reason about them as it does about the C library's.
$(BUILD)/obj/skynet-src/base/memory%.o: PLACEMENT := -fPIE -fno-lto -fno-builtin-malloc -fno-builtin-calloc
# The assembler embeds the template, which neither the link-time optimizer nor -MMD can follow.
$(BUILD)/obj/skynet-src/node/project.o: PLACEMENT := -fPIE -fno-lto
$(BUILD)/obj/skynet-src/node/project.o: $(shell find skynet-src/node/template -type f)

$(BUILD)/obj/%.o: %.c $(BUILD)/compile-inputs $(LUA_HEADERS)
	$(call step,CC,$<) $(COMPILE) $(PLACEMENT) -MMD -MP -c -o $@ $<

$(BUILD)/compile-inputs: FORCE $(LUA_SOURCE) | packages-present
	$(call record,$(COMPILE) $(LUA_INPUTS))

$(BUILD)/link-inputs: FORCE | packages-present
	$(call record,$(LINK) $(PROGRAM_LDFLAGS) $(PROGRAM_LIBS) \
		$(CORE_SOURCES) $(foreach name,$(SERVICES),$(call service_sources,$(name)) $(LIBS_$(name))) \
		$(foreach name,$(LIBRARIES),$(call library_sources,$(name)) $(LIBS_$(name))))

include 3rd/packaging/packaging.mk
include test/tests.mk
include test/fuzz/fuzz.mk
include test/coverage/coverage.mk
include test/lint.mk
include test/cross.mk

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)

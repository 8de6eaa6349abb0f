# Builds Lua from its official source and 3rd/patches/, twice: for the daemon, and to stand alone in 3rd/lua/.

.PHONY: lua-source lua-standalone

LUA_PATCHES := $(sort $(wildcard 3rd/patches/*.patch))
# Whatever includes Lua's headers needs LUA_SOURCE as a prerequisite. It changes only when the source does.
LUA_SOURCE := 3rd/lua/.unpacked
LUA_CFLAGS := -isystem 3rd/lua
# -MMD does not list system headers, and a project may edit luaconf.h.
LUA_HEADERS := $(wildcard 3rd/lua/*.h)
# The daemon's copy. It is built with the daemon's flags, and its patch points call into skynet-src/vm/.
LUA_LIBRARY := $(BUILD)/lua/liblua.a
# The stand-alone copy has no patch points, and is the same whatever SANITIZE is.
LUA_STANDALONE := 3rd/lua/liblua.a 3rd/lua/lua 3rd/lua/luac

LUA_PARTS := lapi lcode lctype ldebug ldo ldump lfunc lgc llex lmem lobject lopcodes lparser lstate lstring ltable ltm \
	lundump lvm lzio lauxlib lbaselib lcorolib ldblib liolib lmathlib loadlib loslib lstrlib ltablib lutf8lib linit
LUA_OBJECTS := $(LUA_PARTS:%=$(BUILD)/lua/%.o)
LUA_LANGUAGE := -std=gnu11 -Wall -Wextra -DLUA_USE_LINUX -DLUA_COMPAT_LT_LE
LUA_PATCH_POINTS := -DSKYNET_LUA_PATCH_POINTS -Iskynet-src -I3rd/lua
LUA_COMPILE = $(CC) $(LUA_LANGUAGE) $(LUA_PATCH_POINTS) $(CPPFLAGS) $(CODEGEN) -fPIE
STANDALONE_COMPILE = $(CC) $(LUA_LANGUAGE) -O2 -fPIC $(NO_INTERPOSITION)

ifneq ($(filter-out %3rd/lua/liblua.a,$(if $(filter command line,$(origin LUA_LIB)),$(LUA_LIB))),)
$(error LUA_LIB is $(LUA_LIB), but the runtime works only with its own build of Lua; leave LUA_LIB out)
endif

lua-source: $(LUA_SOURCE)
lua-standalone: $(LUA_STANDALONE)

# The contents decide, not the dates: a copied tree is not unpacked again, and one that has lost a patch is.
LUA_INPUTS := $(shell cat 3rd/lua-source $(LUA_PATCHES) | cksum)
ifneq ($(LUA_INPUTS),$(shell cat $(LUA_SOURCE) 2>/dev/null))
$(LUA_SOURCE): FORCE
endif
$(LUA_SOURCE): | packages-present
	$(call step,UNPACK,3rd/lua) rm -f $@ && 3rd/lua-source unpack $(LUA_PATCHES) && echo '$(LUA_INPUTS)' >$@

$(LUA_PARTS:%=3rd/lua/%.c) 3rd/lua/lua.c 3rd/lua/luac.c $(LUA_HEADERS): $(LUA_SOURCE) ;

$(LUA_LIBRARY): $(LUA_OBJECTS)
	$(archive)

# GCC would merge the equal ends of the interpreter's instructions, which costs each of them two more jumps.
$(BUILD)/lua/lvm.o: private LUA_COMPILE += $(if $(IS_CLANG),,-fno-crossjumping)

$(LUA_OBJECTS): $(BUILD)/lua/%.o: 3rd/lua/%.c $(LUA_SOURCE) $(BUILD)/lua/compile-inputs
	$(call step,CC,$<) $(LUA_COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/lua/compile-inputs: FORCE
	$(call record,$(LUA_COMPILE))

3rd/lua/liblua.a: $(LUA_PARTS:%=3rd/lua/%.o)
	$(archive)

3rd/lua/lua 3rd/lua/luac: %: %.o 3rd/lua/liblua.a
	$(call step,LINK) $(CC) $(EXPORT_ALL) -o $@ $^ $(SYSTEM_LIBS)

$(patsubst %,3rd/lua/%.o,$(LUA_PARTS) lua luac): %.o: %.c $(LUA_SOURCE) $(LUA_HEADERS)
	$(call step,CC,$@) $(STANDALONE_COMPILE) -c -o $@ $<

-include $(wildcard $(BUILD)/lua/*.d)

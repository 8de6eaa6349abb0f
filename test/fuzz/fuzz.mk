# Builds the fuzz targets: with libFuzzer for `make fuzz`, and otherwise with replay.c, for the tests.

.PHONY: fuzz fuzz-programs

FUZZ_SECONDS ?= 300
FUZZ_JOBS ?= 2

fuzz_programs = $(patsubst test/fuzz/targets/%.$1,$(BUILD)/test/fuzz/%,$(wildcard test/fuzz/targets/*.$1))
LUA_FUZZ_PROGRAMS := $(call fuzz_programs,lua)
SERVICE_FUZZ_PROGRAMS := $(call fuzz_programs,c)
FUZZ_PROGRAMS := $(LUA_FUZZ_PROGRAMS) $(SERVICE_FUZZ_PROGRAMS)

FUZZED_LIBRARIES := $(call in_lualib_src,bson cluster crypt netpack pack sproto websocket) lualib-src/socket/buffer.c \
	skynet-src/vm/fill.c skynet-src/vm/walk.c
FUZZ_SUPPORT := $(patsubst %,test/fuzz/%.c,fuzz runtime runtime_rest $(if $(filter fuzz,$(SANITIZE)),,replay))
FUZZ_LDFLAGS := $(if $(filter fuzz,$(SANITIZE)),-fsanitize=fuzzer) \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=clock_gettime

# Lua without its hooks, since there is no runtime here. For fuzzing, AddressSanitizer checks its accesses too.
FUZZ_LUA := $(if $(filter fuzz,$(SANITIZE)),$(LUA_PARTS:%=$(BUILD)/plain-lua/%.o),3rd/lua/liblua.a)

fuzz:
	@3rd/packages install build fuzz
	@$(MAKE) $(REMAKE_FLAGS) SANITIZE=fuzz CC=clang fuzz-programs
	@test/fuzz/run --seconds $(FUZZ_SECONDS) --jobs $(FUZZ_JOBS) $(TARGETS)

fuzz-programs test-programs: $(FUZZ_PROGRAMS)

$(LUA_FUZZ_PROGRAMS): $(call objects,test/fuzz/lua_host.c $(FUZZED_LIBRARIES))
$(SERVICE_FUZZ_PROGRAMS): $(BUILD)/test/fuzz/%: $$(call objects,test/fuzz/targets/$$*.c $$(call service_sources,$$*))

$(FUZZ_PROGRAMS): private LTO := -fno-lto
$(FUZZ_PROGRAMS): $(call objects,$(FUZZ_SUPPORT)) $(FUZZ_LUA) $(BUILD)/link-inputs
	$(call step,LINK) $(LINK) $(FUZZ_LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) -Wl,--as-needed -lcrypto -lm -ldl

$(BUILD)/plain-lua/%.o: 3rd/lua/%.c $(LUA_SOURCE)
	$(call step,CC,$<) $(STANDALONE_COMPILE) -g -fsanitize=address -c -o $@ $<

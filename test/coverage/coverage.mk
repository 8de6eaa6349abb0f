# Runs the tests on a build that notes which lines of C and Lua run, and reports them.

.PHONY: coverage

# Failed tests do not withhold the report.
coverage:
	@3rd/packages install build test
	@$(MAKE) $(REMAKE_FLAGS) SANITIZE=coverage test-programs
	@test/coverage/report --reset
	@SANITIZE=coverage test/run --no-build $(TESTS); status=$$?; test/coverage/report && exit $$status

$(BUILD)/obj/test/coverage/line_hook.o build/lint/test/coverage/line_hook.o: \
	private LANGUAGE += -DMARKS_FILE='"$(CURDIR)/build/coverage/lua-marks"'

ifeq ($(SANITIZE),coverage)
$(BUILD)/obj/test/%.o: private SANITIZER :=
$(DAEMON): $(call objects,test/coverage/line_hook.c)
$(DAEMON): private LINK += -Wl,--wrap=skynet_vm_new
endif

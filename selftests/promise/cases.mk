# SPDX-License-Identifier: GPL-2.0-only

SANITIZED_CASES := promise/cases_reuse_asan promise/cases_reuse_tsan
GUEST_TESTS := $(filter-out promise/cases_reuse,$(GUEST_TESTS)) $(SANITIZED_CASES) promise/cases_static

# The program is sanitized and the libraries are not, as when a user debugs an application.
$(SANITIZED_CASES:%=$(OUTPUT)/%): $(OUTPUT)/promise/cases_reuse_%: promise/cases_reuse.c \
		$(SUPPORT) | $(MRW_LIBRARIES)
	$(call say,LD)
	$(Q)$(CC) $(TEST_COMPILE_FLAGS) -fsanitize=$(if $(filter asan,$*),address,thread) \
		$(TEST_LDFLAGS) -o $@ $^ $(TEST_LIBS)

# Without the support archive, whose counting of registrations needs the dynamic linker.
$(OUTPUT)/promise/cases_static: promise/cases_loading.c support/kernel.c \
		support/process.c support/wire.c \
		$(TOP)/tools/common/loopback.c $(BUILD)/lib/libmrwatch-verbs.a $(BUILD)/lib/libmrwatch.a
	$(call say,LD)
	$(Q)$(CC) $(TEST_COMPILE_FLAGS) -DSTATIC -DRDMA_STATIC_PROVIDERS=all \
		-static -Wl,--no-warnings -o $@ $^ $(shell $(PKG_CONFIG) --static --libs libibverbs)

HELPERS += promise/helpers/runpath_plugin.so
$(OUTPUT)/promise/helpers/runpath_plugin.so:
	$(call say,LD)
	$(Q)$(CC) -shared -o $@ -x c /dev/null

$(OUTPUT)/promise/cases_loading: LDFLAGS += -Wl,--enable-new-dtags -Wl,-rpath,'$$ORIGIN/helpers'
$(OUTPUT)/promise/cases_fork $(OUTPUT)/promise/slow/full_fork: LDLIBS += -lurcu-bp -lurcu-common

$(OUTPUT)/promise/changes_by_gup.sh: | $(OUTPUT)/promise/changes_catalogue

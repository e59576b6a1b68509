# SPDX-License-Identifier: GPL-2.0-only
# Tests that link the library's test build: plain in the guest, and sanitized on the host.

hooked_FLAGS :=
asan_FLAGS := -fsanitize=address,undefined -fno-sanitize-recover=all
tsan_FLAGS := -fsanitize=thread

define library_build
$(1)_LIBRARY := $(LIB_SOURCES:$(TOP)/%.c=$(OUTPUT)/obj-$(1)/%.o)

$(OUTPUT)/obj-$(1)/%.o: $(TOP)/%.c
	$$(call say,CC)
	$$(Q)$$(CC) $$(TEST_COMPILE_FLAGS) -DMRW_TEST_BUILD=1 $$($(1)_FLAGS) -MMD -MP -c -o $$@ $$<
.PRECIOUS: $(OUTPUT)/obj-$(1)/%.o
endef
$(foreach build,hooked asan tsan,$(eval $(call library_build,$(build))))

define sanitized_tests
HOST_TESTS := $$(filter-out $(2:%=cache/host/%),$$(HOST_TESTS)) $(2:%=cache/host/%_$(1))

$(patsubst %,$(OUTPUT)/cache/host/%_$(1),$(2)): $(OUTPUT)/cache/host/%_$(1): \
		$(OUTPUT)/obj-$(1)/selftests/cache/host/%.o $$($(1)_LIBRARY) \
		$(OUTPUT)/obj-$(1)/selftests/support/ledger.o $$(SUPPORT)
	$$(call say,LD)
	$$(Q)$$(CC) $$(TEST_CFLAGS) $$(CFLAGS) $$($(1)_FLAGS) $$(LDFLAGS) -o $$@ $$^
endef
$(eval $(call sanitized_tests,asan,cache_api cache_model cache_races cache_threads index_model))
$(eval $(call sanitized_tests,tsan,cache_model cache_threads))

HOOKED_TESTS := $(OUTPUT)/cache/cache_safeguards $(OUTPUT)/cache/faults_library
$(HOOKED_TESTS): $(hooked_LIBRARY)

$(OUTPUT)/cache/cache_safeguards: LDLIBS += -Wl,--wrap=mrw_confirm
$(OUTPUT)/cache/faults_library: LDLIBS += $(foreach name,malloc calloc free mmap munmap madvise \
	mprotect pipe2 pthread_create pthread_setspecific,-Wl,--wrap=$(name))

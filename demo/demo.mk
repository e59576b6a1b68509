# SPDX-License-Identifier: MIT
# Builds the two programs that ./run demo runs.

$(O)/demo/demo: $(call objects,demo/demo.c tools/common/loopback.c) $(SHARED_LIBRARIES)
	$(call link,$(BUILD_RPATH) $(VERBS_LIBS))

# Unoptimised, so that the audit's backtraces name every function.
$(O)/demo/homemade_cache: demo/homemade_cache.c tools/common/loopback.c
	$(call link,$(MRW_CPPFLAGS) $(CPPFLAGS) $(MRW_CFLAGS) -O0 -g $^ $(VERBS_LIBS))

demo: $(O)/demo/demo $(O)/demo/homemade_cache

# What demo/practice copies into the guest.
practice: all
	$(Q)$(MAKE) -s install DESTDIR=$(abspath $(O))/demo/installed PREFIX=/usr/local

.PHONY: demo practice

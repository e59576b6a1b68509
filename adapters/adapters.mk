# SPDX-License-Identifier: MIT
# One library for each stack. None links its stack, and Open MPI's needs no headers either.

# $(call stack-cflags,PKG_CONFIG_NAME), $(call has-header,FLAGS,HEADER)
stack-cflags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I $(1) 2>/dev/null))
has-header = $(shell $(CC) $(1) $(CPPFLAGS) -E -include $(2) -x c /dev/null >/dev/null 2>&1 && echo y)

LIBFABRIC_CFLAGS ?= $(call stack-cflags,libfabric)
UCX_CFLAGS ?= $(call stack-cflags,ucx)

ADAPTERS := openmpi
ADAPTERS += $(if $(call has-header,$(LIBFABRIC_CFLAGS),rdma/fi_ext.h),libfabric)
ADAPTERS += $(if $(call has-header,$(UCX_CFLAGS),ucp/api/ucp.h),ucx)
SKIPPED_ADAPTERS := $(filter-out $(ADAPTERS),libfabric ucx)
ADAPTER_LIBRARIES := $(ADAPTERS:%=$(O)/lib/libmrwatch-%.so)

adapter-objects = $(call objects,$(sort $(wildcard adapters/$(1)/*.c adapters/common/*.c)))
# They are preloaded by path, and must find libmrwatch under any prefix.
ADAPTER_LDFLAGS = -shared -Wl,-z,nodelete -Wl,-z,defs -Wl,-rpath,'$$ORIGIN' -ldl \
	-Wl,-soname,$(@F:.$(VERSION)=.$(SOVERSION)) \
	$(addprefix -Xlinker --version-script=,$(filter %.map,$^))

$(O)/obj/adapters/libfabric/%.o: MRW_CPPFLAGS += $(LIBFABRIC_CFLAGS)
$(O)/obj/adapters/ucx/%.o: MRW_CPPFLAGS += $(UCX_CFLAGS)

$(O)/lib/libmrwatch-libfabric.so.$(VERSION): $(call adapter-objects,libfabric) \
	adapters/libfabric/libmrwatch-libfabric.map
$(O)/lib/libmrwatch-ucx.so.$(VERSION): $(call adapter-objects,ucx)
$(O)/lib/libmrwatch-openmpi.so.$(VERSION): $(call adapter-objects,openmpi)

$(ADAPTER_LIBRARIES:=.$(VERSION)): | $(O)/lib/libmrwatch.so
	$(call link,$(O)/lib/libmrwatch.so $(ADAPTER_LDFLAGS))

$(ADAPTER_LIBRARIES): %.so: %.so.$(VERSION)
	$(Q)ln -sf $(<F) $@.$(SOVERSION)
	$(Q)ln -sf $(@F).$(SOVERSION) $@

adapters: $(ADAPTER_LIBRARIES)
	@$(foreach stack,$(SKIPPED_ADAPTERS),echo "Skipping the $(stack) adapter: no headers found" >&2;)

# Programs link only the libfabric adapter, so only it gets a development link.
install-adapters: adapters install-pkgconfig
	$(INSTALL) -D -t $(DESTDIR)$(LIBDIR) $(ADAPTER_LIBRARIES:=.$(VERSION))
	cp -P $(ADAPTER_LIBRARIES:=.$(SOVERSION)) $(filter %-libfabric.so,$(ADAPTER_LIBRARIES)) \
		$(DESTDIR)$(LIBDIR)
	$(RM) $(SKIPPED_ADAPTERS:%=$(DESTDIR)$(PKGCONFIGDIR)/mrwatch-%.pc)

all: adapters
install: install-adapters

.PHONY: adapters install-adapters

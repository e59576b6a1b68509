# SPDX-License-Identifier: MIT
# Builds the preload, the audit library, libmrwatch-libfabric, and the plug-ins for libfabric and
# Slurm. None of them is linked with a stack. A part whose headers are missing is skipped; the
# adapter for MPI needs none.

# $(call stack-cflags,PKG_CONFIG_NAME), $(call has-header,FLAGS,HEADER)
stack-cflags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I $(1) 2>/dev/null))
has-header = $(shell $(CC) $(1) $(CPPFLAGS) -E -include $(2) -x c /dev/null >/dev/null 2>&1 && echo y)

LIBFABRIC_CFLAGS ?= $(call stack-cflags,libfabric)
UCX_CFLAGS ?= $(call stack-cflags,ucx)

STACKS := mpi
STACKS += $(if $(call has-header,$(LIBFABRIC_CFLAGS),rdma/fi_ext.h),libfabric)
STACKS += $(if $(call has-header,$(UCX_CFLAGS),ucp/api/ucp.h),ucx)
AUDIT := $(if $(call has-header,,elfutils/libdwfl.h),audit)
SPANK := $(if $(call has-header,,slurm/spank.h),$(O)/lib/mrwatch/spank.so)
PLUGIN := $(if $(filter libfabric,$(STACKS)),$(O)/lib/mrwatch/libfabric/libmrwatch-fi.so)
SKIPPED_STACKS := $(filter-out $(STACKS),libfabric ucx)

$(O)/obj/adapters/%.o: MRW_CPPFLAGS += -Iadapters
$(O)/obj/adapters/libfabric/%.o: MRW_CPPFLAGS += $(LIBFABRIC_CFLAGS)
$(O)/obj/adapters/ucx/%.o: MRW_CPPFLAGS += $(UCX_CFLAGS)

# $(call adapter-objects,FOLDERS,FILES_TO_LEAVE_OUT)
adapter-objects = $(call objects,$(filter-out $(2:%=adapters/%),$(sort $(wildcard $(1:%=adapters/%/*.c)))))
THUNKS := $(O)/obj/adapters/entries/thunks.o

$(THUNKS): adapters/entries/thunks.S adapters/entries/entries.h mk/flags.mk
	$(call say,AS)
	$(Q)$(CC) $(MRW_CPPFLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

# The layers that need only libc.
$(O)/obj/adapters/lower.a: $(filter-out $(O)/obj/lib/cache/% $(O)/obj/lib/monitor/%,$(LIB_OBJECTS)) \
		$(call objects,lib/verbs/explain.c)
	$(archive)

# Linking against empty stand-ins leaves glibc's symbols without versions, so that a library
# built on a new host runs in an old container. Before 2.34 those symbols were in three files.
GLIBC_STAND_INS := $(addprefix $(O)/obj/adapters/,libc.so.6 libdl.so.2 libpthread.so.0)
$(GLIBC_STAND_INS):
	$(call say,LD)
	$(Q)$(CC) $(LDFLAGS) -shared -nostdlib -Wl,-soname,$(@F) -x c /dev/null -o $@

ANY_GLIBC_LDFLAGS = -shared -nodefaultlibs -Wl,-z,undefs,--no-as-needed $(GLIBC_STAND_INS) \
	-l:libc_nonshared.a -lgcc
ADAPTER_LDFLAGS = $(ANY_GLIBC_LDFLAGS) -Wl,-z,nodelete,--gc-sections \
	-Wl,-soname,$(@F:.$(VERSION)=.$(SOVERSION)),--version-script=$(filter %.map,$^)

ADAPTER_LIBRARIES := $(patsubst %,$(O)/lib/libmrwatch-%.so,preload $(AUDIT) $(filter libfabric,$(STACKS)))

$(O)/lib/libmrwatch-preload.so.$(VERSION): $(call objects,adapters/preload.c) $(THUNKS) \
	$(call adapter-objects,common registrations entries verbs $(STACKS),libfabric/library.c) \
	$(O)/obj/adapters/lower.a adapters/preload.map
$(O)/lib/libmrwatch-audit.so.$(VERSION): $(call objects,lib/json/json.c) $(THUNKS) \
	$(call adapter-objects,common registrations entries verbs audit) \
	$(O)/obj/adapters/lower.a adapters/preload.map
$(O)/lib/libmrwatch-libfabric.so.$(VERSION): \
	$(call adapter-objects,common registrations libfabric,common/sanitizers.c libfabric/entry_points.c) \
	$(call objects,adapters/verbs/failures.c adapters/verbs/library.c) \
	$(O)/obj/adapters/lower.a adapters/libfabric/libmrwatch-libfabric.map

$(ADAPTER_LIBRARIES:=.$(VERSION)): | $(GLIBC_STAND_INS)
	$(call say,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^) $(ADAPTER_LDFLAGS)

$(ADAPTER_LIBRARIES): %.so: %.so.$(VERSION)
	$(Q)ln -sf $(<F) $@.$(SOVERSION)
	$(Q)ln -sf $(@F).$(SOVERSION) $@

$(PLUGIN): $(call adapter-objects,plugin) | $(GLIBC_STAND_INS)
	$(call say,LD)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(ANY_GLIBC_LDFLAGS)

$(SPANK): $(call adapter-objects,slurm) $(O)/obj/adapters/lower.a adapters/slurm/spank.map
	$(call link,-shared -Xlinker --version-script=$(filter %.map,$^) -ldl)

adapters: $(ADAPTER_LIBRARIES) $(PLUGIN) $(SPANK)
	@$(if $(SPANK),,echo "Skipping the plug-in for Slurm: no headers found" >&2)
	@$(foreach stack,$(SKIPPED_STACKS),echo "Skipping the $(stack) adapter: no headers found" >&2;)
	@$(if $(AUDIT),,echo "Skipping the audit: no headers of libdw found" >&2)

# Programs link only the libfabric adapter, so only it gets a development link.
install-adapters: adapters install-pkgconfig
	$(INSTALL) -D -t $(DESTDIR)$(LIBDIR) $(ADAPTER_LIBRARIES:=.$(VERSION))
	$(if $(SPANK),$(INSTALL) -D -t $(DESTDIR)$(LIBDIR)/mrwatch $(SPANK))
	$(if $(PLUGIN),$(INSTALL) -D -t $(DESTDIR)$(LIBDIR)/mrwatch/libfabric $(PLUGIN))
	cp -P $(ADAPTER_LIBRARIES:=.$(SOVERSION)) \
		$(filter %-libfabric.so,$(ADAPTER_LIBRARIES)) $(DESTDIR)$(LIBDIR)
	$(RM) $(SKIPPED_STACKS:%=$(DESTDIR)$(PKGCONFIGDIR)/mrwatch-%.pc)

all: adapters
install: install-adapters

.PHONY: adapters install-adapters

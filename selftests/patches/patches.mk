# SPDX-License-Identifier: GPL-2.0-only
# The stacks and programs that the tests of patches/ run. They are built only for those tests.

PATCHES := $(OUTPUT)/patches/programs
patches-objects = $(patsubst %,$(OUTPUT)/obj/patches/programs/%.o,$(1))

# ./run patches knows whether a build is up to date.
patched-%:
	$(Q)$(TOP)/run patches $*

# They are linked with Debian's stacks, and the tests choose a build with LD_LIBRARY_PATH.
$(PATCHES)/%-libfabric: $(call patches-objects,% libfabric) $(SUPPORT)
	$(call link-probe,-lfabric -luring $(COUNTING_LIBS))

$(PATCHES)/%-libfabric-late: $(call patches-objects,% libfabric late) $(SUPPORT)
	$(call link-probe,-lfabric -luring $(COUNTING_LIBS))

$(PATCHES)/%-ucx: $(call patches-objects,% ucp) $(SUPPORT)
	$(call link-probe,-lucp -luring $(COUNTING_LIBS))

$(PATCHES)/sanitized: patches/programs/sanitized.c $(OUTPUT)/obj/adapters/mpi/buffers.o
	$(call link-mpi,mpicc.openmpi,-fsanitize=address)

$(call patches-objects,late): TEST_CPPFLAGS = $(addprefix -I$(BUILD)/patches/libfabric-patched/source/, \
	. include prov/verbs/src prov/verbs/include)
$(call patches-objects,late): | patched-libfabric

NOT_TESTS += patches/programs/%
HELPERS += patches/programs/checks.sh

# $(call needs-patched,TEST,STACK,OUR_PROGRAMS,THE_ADAPTERS_PROGRAMS)
define needs-patched
$(call needs,$(1),$(4))
$(OUTPUT)/$(1).ready: $(addprefix $(PATCHES)/,$(3)) | patched-$(2)
endef

$(eval $(call needs-patched,patches/slow/patched_libfabric.sh,libfabric, \
	catalogue-libfabric catalogue-libfabric-late moments-libfabric,libfabric reuse-openmpi))
$(eval $(call needs-patched,patches/slow/patched_ucx.sh,ucx, \
	catalogue-ucx moments-ucx sanitized,ucx reuse-openmpi reuse-mpich))

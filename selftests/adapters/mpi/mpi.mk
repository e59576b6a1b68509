# SPDX-License-Identifier: GPL-2.0-only
# Programs that the adapters' tests run. Each is built only for the tests that need it.

MPI := $(OUTPUT)/adapters/mpi
mpi-objects = $(patsubst %,$(OUTPUT)/obj/%.o,$(1))
REUSE_PARTS := $(call mpi-objects,adapters/mpi/buffers support/registrations)
PLAIN_PARTS := $(call mpi-objects,adapters/mpi/buffers)
WORKLOADS_PARTS := $(call mpi-objects,adapters/mpi/buffers adapters/mpi/scenarios support/process)
# Registrations are counted by standing in front of libibverbs, which a stack may load late.
COUNTING_LIBS := -rdynamic -Wl,--push-state,--no-as-needed $(VERBS_LIBS) -Wl,--pop-state -ldl

MRWATCH_MPI_LIBS := $(shell sed -n 's|$${libdir}|$(BUILD)/lib|g; s/^Libs: //p' $(TOP)/mk/mrwatch-mpi.pc.in)

# $(call link-mpi,COMPILER,LIBRARIES)
define link-mpi
$(call say,CC)
$(Q)OMPI_CC=$(CC) MPICH_CC=$(CC) $(1) $(TEST_COMPILE_FLAGS) -o $@ $(filter %.c %.o,$^) $(2)
endef

# $(call mpi-programs,FOLDER,MPI,COMPILER,PREREQUISITES)
define mpi-programs
$(1)/reuse-$(2): adapters/mpi/reuse.c $(REUSE_PARTS) $(4)
	$$(call link-mpi,$(3),$$(COUNTING_LIBS))
$(1)/plain-$(2): adapters/mpi/reuse.c $(PLAIN_PARTS) $(4)
	$$(call link-mpi,$(3))
$(1)/plain-$(2)-linked: adapters/mpi/reuse.c $(PLAIN_PARTS) $(4) $(TOP)/mk/mrwatch-mpi.pc.in
	$$(call link-mpi,$(3),$$(MRWATCH_MPI_LIBS))
$(1)/workloads-$(2): adapters/mpi/workloads.c $(WORKLOADS_PARTS) $(4)
	$$(call link-mpi,$(3))
$(1)/workloads-$(2)-asan: adapters/mpi/workloads.c $(WORKLOADS_PARTS) $(4)
	$$(call link-mpi,$(3),-fsanitize=address)
endef

$(foreach mpi,openmpi mpich,$(eval $(call mpi-programs,$(MPI),$(mpi),mpicc.$(mpi))) \
	$(eval $(call mpi-programs,$(MPI)/conda,$(mpi),$(MPI)/conda/$(mpi)/bin/mpicc \
		-Xlinker -rpath=$(MPI)/conda/$(mpi)/lib,$(MPI)/conda/$(mpi)/.complete)))

$(foreach mpi,mvapich builtin,$(eval $(call mpi-programs,$(MPI)/conda,$(mpi),$(MPI)/conda/$(mpi)/bin/mpicc \
	-Xlinker -rpath=$(MPI)/conda/$(mpi)/lib,$(MPI)/conda/$(mpi)/.complete)))
# Intel's runtime comes without headers, and has MVAPICH's binary interface.
$(eval $(call mpi-programs,$(MPI)/conda,intel,$(CC) -isystem $(MPI)/conda/mvapich/include \
	-Xlinker --no-as-needed $(MPI)/conda/intel/lib/libmpi.so.12 -Xlinker -rpath=$(MPI)/conda/intel/lib,\
	$(MPI)/conda/mvapich/.complete $(MPI)/conda/intel/.complete))

$(MPI)/linked-echo: adapters/mpi/echo.c $(TOP)/mk/mrwatch-mpi.pc.in
	$(call link-mpi,$(CC),$(MRWATCH_MPI_LIBS))

$(MPI)/spawn: adapters/mpi/spawn.c
	$(call link-mpi,mpicc.openmpi,-ldl)

$(MPI)/profiler.so: adapters/mpi/profiler.c
	$(call link-mpi,mpicc.openmpi,-shared -fPIC)

$(MPI)/shmem: adapters/mpi/shmem.c $(call mpi-objects,adapters/mpi/buffers)
	$(call link-mpi,oshcc)

$(MPI)/reuse-fortran: adapters/mpi/reuse.f90 $(call mpi-objects,adapters/mpi/buffers)
	$(call say,FC)
	$(Q)mpifort.openmpi -O -o $@ $^

# A link to each environment, so that the guest need not know where the cache is.
$(MPI)/conda/%/.complete: $(TOP)/scripts/conda
	@mkdir -p $(MPI)/conda
	$(Q)prefix=$$($(TOP)/run conda $*) && ln -sfn "$$prefix" $(@D) && touch $@

$(foreach folder,$(MPI) $(MPI)/conda,$(addprefix $(folder)/,reuse-openmpi reuse-mpich workloads-mpich)) \
	$(MPI)/conda/plain-mvapich $(MPI)/conda/plain-mpich: \
	$(OUTPUT)/obj/adapters/mpi/linger.o

.PRECIOUS: $(MPI)/conda/%/.complete

PROBE_COMMON := $(call mpi-objects,$(addprefix adapters/mpi/,probe buffers scenarios))
UCX_STATIC_LIBS := -Wl,-u,ucp_global_init,-u,uct_ib_init,-u,uct_init,-u,ucs_init \
	-L$(shell $(PKG_CONFIG) --variable=libdir ucx-ib 2>/dev/null) \
	-l:libucp.a -l:libuct_ib.a -l:libuct.a -l:libucs.a -l:libucm.a -lmlx5 -lnuma -lm

# $(call link-probe,LIBRARIES)
define link-probe
$(call say,LD)
$(Q)$(CC) $(TEST_CFLAGS) $(CFLAGS) $(TEST_LDFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^) $(1)
endef

$(MPI)/ucx: $(OUTPUT)/obj/adapters/mpi/ucx.o $(PROBE_COMMON) $(SUPPORT)
	$(call link-probe,-lucp -lucs $(COUNTING_LIBS))

$(MPI)/ucx-static: $(OUTPUT)/obj/adapters/mpi/ucx.o $(PROBE_COMMON) $(SUPPORT)
	$(call link-probe,$(UCX_STATIC_LIBS) $(COUNTING_LIBS))

$(MPI)/libfabric: $(OUTPUT)/obj/adapters/mpi/libfabric.o $(PROBE_COMMON) $(SUPPORT)
	$(call link-probe,-lfabric $(COUNTING_LIBS))

# libfabric comes first, so that only the call can attach the adapter.
$(MPI)/libfabric-linked: $(OUTPUT)/obj/adapters/mpi/libfabric.o $(PROBE_COMMON) $(SUPPORT)
	$(call link-probe,-lfabric -Xlinker --no-as-needed -lmrwatch-libfabric $(COUNTING_LIBS))

$(MPI)/grdma: $(OUTPUT)/obj/adapters/mpi/grdma.o $(PROBE_COMMON) $(SUPPORT)
	$(call link-probe,$(COUNTING_LIBS))

VERBS_PARTS := $(call mpi-objects,$(addprefix adapters/mpi/,verbs buffers scenarios) support/process)

$(MPI)/verbs: $(VERBS_PARTS)
	$(call link-probe,-rdynamic $(VERBS_LIBS) -ldl)

$(MPI)/verbs-linked: $(VERBS_PARTS)
	$(call link-probe,-rdynamic $(VERBS_LIBS) -ldl -Xlinker --no-as-needed -lmrwatch)

$(MPI)/static-verbs: $(OUTPUT)/obj/adapters/mpi/static_verbs.o
	$(call link-probe,-static $(VERBS_LIBS) -lnl-route-3 -lnl-3 2>/dev/null)

$(MPI)/job: $(call mpi-objects,adapters/mpi/job adapters/mpi/buffers support/process)
	$(call link-probe,-ldl)

# Lazy binding is what a plug-in has unless its builder asks otherwise.
$(MPI)/job_%.so: $(OUTPUT)/obj/adapters/mpi/job_%.o $(OUTPUT)/obj/adapters/mpi/buffers.o $(SUPPORT)
	$(call link-probe,-shared -z lazy -lucp -lfabric $(VERBS_LIBS) -ldl)

JOB_PROGRAMS := job job_ucx.so job_libfabric.so job_verbs.so

$(MPI)/future-libfabric.so: $(OUTPUT)/obj/adapters/mpi/future_libfabric.o
	$(call link-probe,-shared)

$(MPI)/libplugin-fi.so: $(OUTPUT)/obj/adapters/mpi/provider.o
	$(call link-probe,-shared)

# libfabric.a needs whatever the shared library does.
$(MPI)/libfabric-static: $(OUTPUT)/obj/adapters/mpi/libfabric.o $(PROBE_COMMON) $(SUPPORT)
	$(call link-probe,-l:libfabric.a $(COUNTING_LIBS) $$(readelf -d \
		$$($(CC) -print-file-name=libfabric.so) | sed -n 's/.*NEEDED.*\[\(.*\)\]/-l:\1/p'))

# The preload under a sanitizer. Its own makefile knows whether it is up to date.
$(MPI)/asan/preload $(MPI)/tsan/preload: $(MPI)/%/preload: FORCE
	$(Q)$(MAKE) -s -C $(TOP) O=$(@D) CFLAGS='-O1 -g $($*_FLAGS)' $(@D)/lib/libmrwatch-preload.so

FORCE:

$(OUTPUT)/adapters/host/ranges_model: $(BUILD)/obj/adapters/common/ranges.o
$(OUTPUT)/obj/adapters/host/ranges_model.o: TEST_CFLAGS += -I$(TOP)/adapters

NOT_TESTS += adapters/mpi/%
HELPERS += $(patsubst %,adapters/mpi/%.sh,any_mpi checks cases jobs limits)

# Only for a test that is asked for by name, as ./run test does: a plain make needs no MPI.
# $(call needs,TEST,PROGRAMS)
needs = $(if $(filter %/$(1),$(MAKECMDGOALS)),$(eval $(call needs-rules,$(OUTPUT)/$(1),$(2))))
define needs-rules
$(1): | $(1).ready
$(1).ready: $(abspath $(addprefix $(MPI)/,$(2)))
	@mkdir -p $$(@D) && touch $$@
endef

LIBFABRICS := libfabric-1.15.2 libfabric-1.22.0 $(addprefix libfabric1-,2.0.0 2.1.0 2.3.1 2.6.0)
UCXS := $(addprefix ucx-,1.12.1 1.14.1 1.15.0 1.16.0 1.17.0 1.18.1 1.19.1 1.20.1 1.22.0)
OPENMPIS := $(addprefix openmpi-,4.1.2 4.1.6 5.0.3 5.0.8 5.0.11)
RELEASES := $(LIBFABRICS) $(UCXS) $(OPENMPIS)

$(MPI)/releases: $(RELEASES:%=$(MPI)/conda/%/.complete) adapters/mpi/mpi.mk
	$(Q)printf '%s\n' $(RELEASES) >$@

$(call needs,adapters/adapter_mpi.sh,reuse-openmpi reuse-mpich future-libfabric.so)
$(call needs,adapters/adapter_libfabric.sh,libfabric libfabric-linked libfabric-static \
	future-libfabric.so libplugin-fi.so)
$(call needs,audit/slow/audit_programs.sh,reuse-openmpi)
$(call needs,cluster/system/cluster_jobs.sh,reuse-openmpi reuse-mpich conda/reuse-openmpi \
	conda/reuse-mpich)
$(call needs,cluster/system/cluster_rollout.sh,reuse-openmpi conda/reuse-openmpi \
	conda/apptainer/.complete)
$(call needs,packaging/system/upgrade.sh,reuse-openmpi)
$(call needs,adapters/adapter_ucx.sh,ucx ucx-static)
$(call needs,adapters/adapter_openmpi.sh,grdma reuse-openmpi)
$(call needs,adapters/adapter_run.sh,ucx static-verbs)
$(call needs,adapters/adapter_verbs.sh,verbs verbs-linked)
$(call needs,adapters/adapter_cases.sh,workloads-openmpi workloads-openmpi-asan)
$(call needs,adapters/adapter_architectures.sh,$(JOB_PROGRAMS))
$(call needs,adapters/adapter_jobs.sh,$(JOB_PROGRAMS))
$(call needs,adapters/slow/adapter_jobs_conda.sh,$(JOB_PROGRAMS) conda/openmpi/.complete)
$(call needs,adapters/slow/adapter_seeds.sh,$(JOB_PROGRAMS) conda/openmpi/.complete)
$(call needs,adapters/adapter_verdict.sh,plain-openmpi workloads-openmpi ../../audit/homemade_cache verbs spawn)
$(call needs,adapters/adapter_languages.sh,plain-openmpi reuse-fortran shmem profiler.so)
$(call needs,adapters/adapter_ways.sh,plain-openmpi plain-openmpi-linked workloads-openmpi libfabric \
	libfabric-linked libplugin-fi.so linked-echo)
$(call needs,adapters/slow/adapter_ways_conda.sh,$(addprefix conda/,plain-openmpi \
	plain-openmpi-linked workloads-openmpi plain-mpich))
$(call needs,adapters/slow/adapter_vendors.sh,$(addprefix conda/,plain-mvapich plain-builtin plain-intel \
	$(addsuffix /.complete,openmpi mpich mpi4py-openmpi mpi4py-mpich)))
$(call needs,adapters/slow/adapter_sanitizers.sh,$(JOB_PROGRAMS) libfabric ucx verbs plain-openmpi \
	asan/preload tsan/preload)
$(call needs,adapters/slow/adapter_programs.sh,plain-openmpi)
$(call needs,adapters/system/adapter_siw.sh,plain-openmpi)
$(call needs,adapters/adapter_limits.sh,workloads-openmpi)
$(call needs,adapters/slow/adapter_cases_conda.sh,conda/workloads-openmpi \
	conda/workloads-openmpi-asan)
$(call needs,adapters/slow/adapter_container.sh,$(patsubst %,conda/%/.complete,apptainer openmpi \
	libfabric-1.22.0 sysroot_linux-64-2.28) conda/reuse-openmpi)
$(call needs,adapters/slow/adapter_limits_debian.sh,workloads-openmpi)
$(call needs,adapters/slow/adapter_limits_conda.sh,conda/workloads-openmpi)
$(call needs,adapters/slow/adapter_mpi_debian.sh,reuse-openmpi reuse-mpich future-libfabric.so)
$(call needs,adapters/slow/adapter_mpi_conda.sh,conda/reuse-openmpi conda/reuse-mpich \
	future-libfabric.so)
$(call needs,adapters/slow/adapter_versions.sh,libfabric ucx grdma releases conda/openmpi/.complete)

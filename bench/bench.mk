# SPDX-License-Identifier: MIT
# One worker for each contender. PEERS is the prefix of UCX's headers and libraries.

PEERS ?= /usr
CONTENDERS := mrwatch handle ucx ucp libfabric none
WORKERS := $(CONTENDERS:%=$(O)/bench/%)

$(CONTENDERS:%=$(O)/obj/bench/workloads-%.o): $(O)/obj/bench/workloads-%.o: bench/workloads.c \
		mk/flags.mk $(O)/bench/peers
	$(call say,CC)
	$(Q)$(CC) $(MRW_CPPFLAGS) -DCONTENDER='"contenders/$*.h"' $(WORKER_CPPFLAGS) $(CPPFLAGS) \
		$(MRW_CFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(WORKERS): $(O)/bench/%: $(O)/obj/bench/workloads-%.o \
		$(call objects,bench/worker.c bench/device.c bench/sequences.c tools/common/loopback.c)
	$(call link,-rdynamic $(BUILD_RPATH) $(VERBS_LIBS) $(WORKER_LIBS) -ldl -lm)

$(O)/bench/mrwatch $(O)/bench/handle: $(SHARED_LIBRARIES)
# A newer libfabric or UCP runs what was built for an older one. The rcache makes no such promise.
$(O)/bench/libfabric: WORKER_LIBS := -lfabric
$(O)/bench/ucp: WORKER_LIBS := -lucp
$(O)/obj/bench/workloads-ucx.o: WORKER_CPPFLAGS := $(if $(PEERS:/usr=),-isystem $(PEERS)/include)
$(O)/bench/ucx: WORKER_LIBS := $(if $(PEERS:/usr=),-L$(PEERS)/lib -Xlinker -rpath-link=$(PEERS)/lib) -lucs

$(O)/bench/posts: $(call objects,bench/posts.c tools/common/loopback.c)
	$(call link,$(VERBS_LIBS))

$(O)/bench/io_uring: $(call objects,bench/io_uring.c) $(O)/lib/libmrwatch.so
	$(call link,$(BUILD_RPATH) -luring)

$(O)/bench/meter.so: JOB_FLAGS := -shared -fPIC -Wl,--no-as-needed -libverbs
$(O)/bench/meter.so: bench/jobs/meter.c
$(O)/bench/ping_pong: bench/jobs/ping_pong.c
$(O)/bench/meter.so $(O)/bench/ping_pong:
	$(call say,CC)
	$(Q)OMPI_CC=$(CC) mpicc.openmpi -D_GNU_SOURCE -Wall $(CFLAGS) $(JOB_FLAGS) -o $@ $^

$(O)/bench/peers: FORCE
	@mkdir -p $(@D); echo '$(PEERS)' | cmp -s - $@ || echo '$(PEERS)' >$@

bench: $(WORKERS) $(O)/bench/posts

.PHONY: bench FORCE

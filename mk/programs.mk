# SPDX-License-Identifier: MIT

TOOL_OBJECTS := $(call objects,$(sort $(wildcard tools/*.c tools/*/*.c)) lib/json/json.c)
$(TOOL_OBJECTS): MRW_CPPFLAGS += -Itools
EXAMPLES := $(patsubst %.c,$(O)/%,$(wildcard examples/*.c))
# Nothing else needs liburing, so its example is built only where release 2.2 or later is found.
ifeq ($(shell $(try-requirement) -DPROBE_URING 2>/dev/null && echo found),)
EXAMPLES := $(filter-out %/io_uring,$(EXAMPLES))
endif
$(O)/examples/io_uring: EXAMPLE_LIBS := -luring

# Linked with the archives, so that the command may use the libraries' internals.
$(O)/bin/mrwatch: $(TOOL_OBJECTS) $(O)/lib/libmrwatch-verbs.a $(O)/lib/libmrwatch.a
	$(call link,$(VERBS_LIBS) $(TOOL_LIBS))

$(EXAMPLES): $(O)/%: $(O)/obj/%.o $(SHARED_LIBRARIES)
	$(call link,$(BUILD_RPATH) $(VERBS_LIBS) $(EXAMPLE_LIBS))

all: $(O)/bin/mrwatch $(EXAMPLES)

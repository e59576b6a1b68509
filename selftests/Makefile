# SPDX-License-Identifier: GPL-2.0-only
# The selftests, on the kernel's kselftest framework. Run "make" at the top first.
#
#   make LINUX_SOURCE=KERNEL_TREE [all | run_tests | install INSTALL_PATH=FOLDER]
#
# A fragment (any *.mk below this folder) may change the lists below and give rules.

TOP := ..
O ?= build
BUILD := $(if $(filter /%,$(O)),$(O),$(abspath $(TOP)/$(O)))
OUTPUT := $(BUILD)/selftests

MRW_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/mrwatch
LINUX_SOURCE ?= $(or $(MRW_LINUX_SOURCE),$(MRW_CACHE)/linux-source)
KSELFTEST := $(LINUX_SOURCE)/tools/testing/selftests
ifeq ($(wildcard $(KSELFTEST)/lib.mk),)
$(error No kselftest in $(LINUX_SOURCE). Set LINUX_SOURCE to a kernel tree, or use ./run test)
endif

include $(TOP)/mk/flags.mk

all:

# Names are relative to $(OUTPUT), where scripts are copied too.
programs = $(sort $(patsubst %.c,%,$(wildcard $(1)/*.c $(1)/*.sh)))
GUEST_TESTS := $(filter-out support/% model/%,$(call programs,*))
SLOW_TESTS := $(call programs,*/slow)
HOST_TESTS := $(call programs,*/host) $(call programs,model)
SLOW_HOST_TESTS := $(call programs,*/system)
# What tests run or read, but is no test itself.
HELPERS := $(call programs,*/helpers) $(wildcard support/*.sh)
# Patterns for the other sources that are no tests.
NOT_TESTS := support/%

TEST_CPPFLAGS = $(MRW_CPPFLAGS) -I. -isystem $(KSELFTEST)
TEST_CFLAGS = -std=gnu11 -pthread -fPIC -Wall
TEST_COMPILE_FLAGS = $(TEST_CPPFLAGS) $(CPPFLAGS) $(TEST_CFLAGS) $(CFLAGS)
# In the build tree the libraries are two or three folders up, and so they are when installed.
TEST_LDFLAGS = -L$(BUILD)/lib -Wl,--as-needed -Wl,-rpath,'$$ORIGIN/../../lib:$$ORIGIN/../../../lib'
MRW_LIBRARIES := $(BUILD)/lib/libmrwatch-verbs.so $(BUILD)/lib/libmrwatch.so
TEST_LIBS = $(MRW_LIBRARIES) $(VERBS_LIBS) -ldl

SUPPORT_SOURCES := $(sort $(wildcard support/*.c))
SUPPORT := $(OUTPUT)/libsupport.a

-include $(sort $(wildcard */*.mk */*/*.mk))

# A source may be built only in variants, which are called NAME_asan and NAME_tsan.
TESTS := $(GUEST_TESTS) $(SLOW_TESTS) $(HOST_TESTS) $(SLOW_HOST_TESTS)
found = $(patsubst ./%,%,$(shell find . -name '*.$(1)'))
STRAYS := $(filter-out $(TESTS) $(TESTS:%_asan=%) $(TESTS:%_tsan=%) $(HELPERS) $(NOT_TESTS), \
		$(basename $(call found,c)) $(call found,sh)) \
	$(filter-out $(addsuffix .conf,$(TESTS:.sh=)),$(call found,conf))
ifneq ($(strip $(STRAYS)),)
$(error Nothing would run $(strip $(STRAYS)). See "Adding a test" in docs/internals/testing.md)
endif

$(OUTPUT)/obj/%.o: %.c
	$(call say,CC)
	$(Q)$(CC) $(TEST_COMPILE_FLAGS) -MMD -MP -c -o $@ $<

$(SUPPORT): $(SUPPORT_SOURCES:%.c=$(OUTPUT)/obj/%.o)
	$(call say,AR)
	$(Q)$(RM) $@ && $(AR) rcsD $@ $^

$(OUTPUT)/%.sh: %.sh
	$(call say,CP)
	$(Q)install $< $@

$(OUTPUT)/%: $(OUTPUT)/obj/%.o $(SUPPORT) | $(MRW_LIBRARIES)
	$(call say,LD)
	$(Q)$(CC) $(TEST_CFLAGS) $(CFLAGS) $(TEST_LDFLAGS) $(LDFLAGS) -o $@ \
		$(filter %.o,$^) $(filter %.a,$^) $(TEST_LIBS) $(LDLIBS)

.PRECIOUS: $(OUTPUT)/obj/%.o

-include $(shell find $(OUTPUT) -name '*.d' 2>/dev/null)

TEST_GEN_PROGS := $(GUEST_TESTS)
TEST_GEN_PROGS_EXTENDED := $(HELPERS)
OVERRIDE_TARGETS := 1
# lib.mk would replace the caller's compiler with gcc.
override CC := $(CC)
include $(KSELFTEST)/lib.mk

helpers: $(HELPERS:%=$(OUTPUT)/%)

# For ./run test: one line for each program, with its set.
list:
	@$(foreach set,GUEST SLOW HOST SLOW_HOST,$(foreach test,$(sort $($(set)_TESTS)),echo $(set) $(test);))

# Makes INSTALL_PATH a whole kselftest installation, with the libraries under test.
define INSTALL_RULE
	mkdir -p $(INSTALL_PATH)/mrwatch $(INSTALL_PATH)/lib
	rsync -a $(addprefix --exclude=,'/obj*' /model host/ slow/ system/ '*.[ado]' '*.log') \
		$(OUTPUT)/ settings $(INSTALL_PATH)/mrwatch/
	rsync -a --exclude='*.a' $(BUILD)/lib $(BUILD)/bin $(BUILD)/examples $(INSTALL_PATH)/
	rsync -a $(KSELFTEST)/run_kselftest.sh $(KSELFTEST)/kselftest $(INSTALL_PATH)/
	printf 'mrwatch:%s\n' $(sort $(GUEST_TESTS)) >$(INSTALL_PATH)/kselftest-list.txt
endef

.PHONY: helpers list

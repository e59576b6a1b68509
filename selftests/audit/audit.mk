# SPDX-License-Identifier: GPL-2.0-only

$(OUTPUT)/audit/helpers/mlx5_stand_in: LDLIBS += -lmlx5
$(OUTPUT)/audit/helpers/unknown_key: $(BUILD)/obj/tools/common/loopback.o
$(OUTPUT)/audit/audit_command.sh: | $(OUTPUT)/audit/homemade_cache

$(OUTPUT)/audit/homemade_cache: $(TOP)/demo/homemade_cache.c $(TOP)/tools/common/loopback.c
	$(call say,CC)
	$(Q)$(CC) $(TEST_COMPILE_FLAGS) -O0 -g -o $@ $^ $(VERBS_LIBS)

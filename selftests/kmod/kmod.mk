# SPDX-License-Identifier: GPL-2.0-only
# The other programs that a test of the module runs.

$(call needs,kmod/users_hostile.sh,reuse-openmpi)
$(OUTPUT)/kmod/users_hostile.sh: | $(OUTPUT)/kmod/fuzz_mrwatch $(OUTPUT)/kdreg2/fuzz_kdreg2

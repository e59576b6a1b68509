# SPDX-License-Identifier: GPL-2.0-only

$(OUTPUT)/packaging/guides.sh: | practice

practice:
	$(Q)$(MAKE) -s -C $(TOP) O=$(BUILD) practice

.PHONY: practice

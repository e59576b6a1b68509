# SPDX-License-Identifier: MIT

# DKMS, udev and systemd look in /usr, whatever PREFIX is.
DKMSDIR ?= /usr/src/mrwatch-$(VERSION)
UDEVDIR ?= /usr/lib/udev/rules.d
MODULESLOADDIR ?= /usr/lib/modules-load.d

MODULE_SOURCES = Kbuild VERSION $(shell find kmod include/uapi include/kdreg2 -type f \
	'(' -name '*.[ch]' -o -name '*.sh' -o -name '*.mk' -o -name Kbuild -o -name Makefile ')' \
	! -name '*.mod.c' ! -name '*.gen.h')

# The modules' source, the device's permissions, and loading at boot.
install-dkms:
	for file in $(MODULE_SOURCES); do \
		if [ -x $$file ]; then mode=755; else mode=644; fi; \
		$(INSTALL) -D -m $$mode $$file $(DESTDIR)$(DKMSDIR)/$$file || exit; \
	done
	sed 's/^PACKAGE_VERSION=.*/PACKAGE_VERSION="$(VERSION)"/' dkms.conf >$(DESTDIR)$(DKMSDIR)/dkms.conf
	$(INSTALL_DATA) -D -t $(DESTDIR)$(UDEVDIR) packaging/60-mrwatch.rules
	$(INSTALL_DATA) -D packaging/modules-load.conf $(DESTDIR)$(MODULESLOADDIR)/mrwatch.conf

install-completion:
	$(INSTALL_DATA) -D packaging/completion.bash $(DESTDIR)$(DATADIR)/bash-completion/completions/mrwatch

install: install-completion

.PHONY: install-dkms install-completion

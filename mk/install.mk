# SPDX-License-Identifier: MIT

INSTALL ?= install
INSTALL_DATA := $(INSTALL) -m 644
PKGCONFIGDIR ?= $(LIBDIR)/pkgconfig

install: install-libraries install-headers install-pkgconfig install-command

install-libraries: libraries
	$(INSTALL_DATA) -D -t $(DESTDIR)$(LIBDIR) $(LIBRARIES:%=$(O)/lib/%.a)
	$(INSTALL) -t $(DESTDIR)$(LIBDIR) $(LIBRARIES:%=$(O)/lib/%.so.$(VERSION))
	cp -P $(LIBRARIES:%=$(O)/lib/%.so) $(LIBRARIES:%=$(O)/lib/%.so.$(SOVERSION)) $(DESTDIR)$(LIBDIR)

# The kdreg2 header gets a folder of its own, so that it never shadows the real one.
install-headers:
	$(INSTALL_DATA) -D -t $(DESTDIR)$(INCLUDEDIR)/mrwatch include/mrwatch/*.h
	$(INSTALL_DATA) -D -t $(DESTDIR)$(INCLUDEDIR)/linux include/uapi/linux/mrwatch.h
	cd include && find kdreg2 -name '*.h' -exec \
		$(INSTALL_DATA) -D {} $(abspath $(DESTDIR)$(INCLUDEDIR))/mrwatch/{} ';'

install-pkgconfig:
	$(INSTALL) -d $(DESTDIR)$(PKGCONFIGDIR)
	for template in mk/*.pc.in; do \
		pc=$(DESTDIR)$(PKGCONFIGDIR)/$$(basename $$template .in); \
		sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@VERSION@|$(VERSION)|' \
		    -e 's|@LIBDIR@|$(LIBDIR:$(PREFIX)/%=$${prefix}/%)|' \
		    -e 's|@INCLUDEDIR@|$(INCLUDEDIR:$(PREFIX)/%=$${prefix}/%)|' \
		    $$template >$$pc && chmod 644 $$pc || exit; \
	done

install-command: $(O)/bin/mrwatch
	$(INSTALL) -D -t $(DESTDIR)$(BINDIR) $<

# Installs into a scratch folder to learn the file names, so there is no second list to
# keep. Of the folders, only those with our name in them go.
uninstall uninstall-dkms: un%:
	@set -e; stage=$$(mktemp -d); trap 'rm -rf "$$stage"' EXIT; \
	$(MAKE) -s $* DESTDIR="$$stage"; \
	find "$$stage" ! -type d -printf '$(DESTDIR)/%P\0' | xargs -0 rm -fv; \
	find "$$stage" -depth -type d -printf '%P\n' | grep mrwatch | while read -r dir; do \
		[ ! -d "$(DESTDIR)/$$dir" ] || rmdir --ignore-fail-on-non-empty "$(DESTDIR)/$$dir"; \
	done

.PHONY: install install-libraries install-headers install-pkgconfig install-command
.PHONY: uninstall uninstall-dkms

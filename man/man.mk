# SPDX-License-Identifier: MIT
# Every page is made from kernel-doc comments: the headers' own, and mrwatch.1.doc.

MAN_SCRIPTS := man/parse.awk man/roff.awk man/pages.awk
MAN_SOURCES := $(sort $(wildcard include/mrwatch/*.h)) include/uapi/linux/mrwatch.h man/mrwatch.1.doc
MAN_SECTIONS := 1 3 4

$(O)/man/man1/mrwatch.1: $(MAN_SCRIPTS) $(MAN_SOURCES) VERSION
	$(call say,MAN)
	$(Q)$(RM) -r $(O)/man && mkdir -p $(MAN_SECTIONS:%=$(O)/man/man%)
	$(Q)awk -v folder=$(O)/man -v version=$(VERSION) \
		-v date=$$(date -u -d @$${SOURCE_DATE_EPOCH:-$$(date +%s)} +%F) \
		$(MAN_SCRIPTS:%=-f %) $(MAN_SOURCES)

man: $(O)/man/man1/mrwatch.1

install-man: man
	for section in $(MAN_SECTIONS:%=man%); do \
		$(INSTALL_DATA) -D -t $(DESTDIR)$(MANDIR)/$$section $(O)/man/$$section/* || exit; \
	done

all: man
install: install-man

.PHONY: man install-man

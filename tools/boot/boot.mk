# SPDX-License-Identifier: MIT
# The systemd units. The Debian package installs them itself, and sets UNITDIR to nothing.

UNITDIR ?= $(PREFIX)/lib/systemd/system

.PHONY: install-units
install-units:
	for unit in $(if $(UNITDIR),weftd weft-boot); do \
		sed 's|=/usr/bin/|=$(PREFIX)/bin/|' debian/weft.$$unit.service | \
			install -D -m 644 /dev/stdin '$(DESTDIR)$(UNITDIR)'/$$unit.service || exit; \
	done

install: install-units

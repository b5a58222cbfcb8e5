# SPDX-License-Identifier: MIT
# dpkg-buildpackage writes in the source folder and beside it, so it is given a copy.

DEB_SOURCE := $(B)/deb/weft-$(VERSION)

.PHONY: deb
deb: ## build Debian packages, in build/deb
	@command -v dh >/dev/null || { echo 'debhelper is not installed. Run "make deps deb".' >&2; exit 1; }
	rm -rf $(B)/deb
	mkdir -p $(DEB_SOURCE)
	cp -RP .ci CHANGELOG.md Documentation Kbuild LICENSE* Makefile README.md daemon debian lib module \
		tests tools $(DEB_SOURCE)
	cd $(DEB_SOURCE) && env -u MAKEFLAGS -u MAKELEVEL -u B -u PREFIX -u LIBDIR -u DESTDIR \
		dpkg-buildpackage --no-sign
	@ls $(B)/deb/*.deb

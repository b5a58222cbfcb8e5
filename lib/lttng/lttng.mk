# SPDX-License-Identifier: MIT
# The prefix that stands in for LTTng's. Its libraries are links to ours, which lie beside libweft.

LTTNG_PREFIX := $(B)/lib/weft/lttng
UST_SONAME := libweft-lttng.so.1
UST_OBJECTS := $(call objects,$(wildcard lib/lttng/*.c))
UST_HEADERS := $(wildcard lib/lttng/include/lttng/*.h)
UST_LINKS := $(patsubst %,$(LTTNG_PREFIX)/lib/liblttng-%.so,ust ust-common ust-fd ust-fork ust-tracepoint)
UST_FILES := $(UST_LINKS) $(LTTNG_PREFIX)/lib/$(UST_SONAME) $(LTTNG_PREFIX)/lib/$(SONAME) \
	$(LTTNG_PREFIX)/lib/pkgconfig/lttng-ust.pc $(LTTNG_PREFIX)/bin/lttng-gen-tp \
	$(UST_HEADERS:lib/lttng/%=$(LTTNG_PREFIX)/%) \
	$(patsubst lib/%,$(LTTNG_PREFIX)/%,$(wildcard lib/include/weft/*.h))

TIDY_CFLAGS += -Ilib/lttng/include

lib: $(UST_FILES)

# -MMD leaves out what a system header includes.
$(UST_OBJECTS): $(UST_HEADERS) $(wildcard lib/include/weft/*.h)
$(UST_OBJECTS): ALL_CFLAGS += -Ilib/lttng/include -fPIC -fvisibility=hidden -fno-plt

$(B)/lib/$(UST_SONAME): $(UST_OBJECTS) $(B)/obj/lib/format.o $(B)/lib/libweft.so \
		lib/lttng/libweft-lttng.map
	$(CC) $(ALL_LDFLAGS) -shared -pthread -o $@ $(filter %.o,$^) -L$(B)/lib -lweft -ldl \
		-Wl,-soname,$(UST_SONAME),-rpath,'$$ORIGIN' \
		-Wl,--version-script=lib/lttng/libweft-lttng.map,-z,now,-z,nodelete

$(UST_LINKS): $(B)/lib/$(UST_SONAME)
	@mkdir -p $(@D)
	ln -sf ../../../$(<F) $@

$(LTTNG_PREFIX)/lib/$(UST_SONAME) $(LTTNG_PREFIX)/lib/$(SONAME): $(LTTNG_PREFIX)/lib/%: $(B)/lib/%
	@mkdir -p $(@D)
	ln -sf ../../../$(<F) $@

$(UST_HEADERS:lib/lttng/%=$(LTTNG_PREFIX)/%): $(LTTNG_PREFIX)/%: lib/lttng/%
	install -D -m 644 $< $@

$(LTTNG_PREFIX)/include/weft/%.h: lib/include/weft/%.h
	install -D -m 644 $< $@

$(LTTNG_PREFIX)/lib/pkgconfig/lttng-ust.pc: lib/lttng/lttng-ust.pc
	install -D -m 644 $< $@

$(LTTNG_PREFIX)/bin/lttng-gen-tp: lib/lttng/lttng-gen-tp
	install -D $< $@

.PHONY: install-lttng
install-lttng: all
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' $(B)/lib/$(UST_SONAME)
	install -d '$(DESTDIR)$(PREFIX)/lib/weft'
	cp -RP --remove-destination $(LTTNG_PREFIX) '$(DESTDIR)$(PREFIX)/lib/weft'
	chmod -R u=rwX,go=rX '$(DESTDIR)$(PREFIX)/lib/weft/lttng'
	cd '$(DESTDIR)$(PREFIX)/lib/weft/lttng/lib' && for link in $$(find . -type l); do \
		ln -sf '$(call relative,$(PREFIX)/lib/weft/lttng/lib,$(LIBDIR))'/$$(basename $$(readlink $$link)) \
			$$link || exit; \
	done

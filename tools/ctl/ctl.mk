# SPDX-License-Identifier: MIT
# What controls sessions in the prefix that stands in for LTTng's: two commands and liblttng-ctl.

CTL_SONAME := libweft-ctl.so.1
CTL_OBJECTS := $(call objects,$(wildcard tools/ctl/*.c) tools/client/client.c daemon/base/wire.c daemon/base/util.c \
	tools/client/each-event.c daemon/base/beacon.c lib/shared/beacon.c)
CTL_LINKS := $(LTTNG_PREFIX)/lib/liblttng-ctl.so $(LTTNG_PREFIX)/lib/$(CTL_SONAME)
CTL_FILES := $(CTL_LINKS) $(LTTNG_PREFIX)/lib/pkgconfig/lttng-ctl.pc \
	$(LTTNG_PREFIX)/bin/lttng $(LTTNG_PREFIX)/bin/lttng-sessiond

all: $(CTL_FILES)

$(CTL_OBJECTS): ALL_CFLAGS += -Ilib/lttng/include -fPIC -fvisibility=hidden

$(B)/lib/$(CTL_SONAME): $(CTL_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -shared -pthread -o $@ $^ $(call libs,jansson) \
		-Wl,-soname,$(CTL_SONAME),--no-undefined

$(CTL_LINKS): $(B)/lib/$(CTL_SONAME)
	@mkdir -p $(@D)
	ln -sf ../../../$(<F) $@

$(LTTNG_PREFIX)/bin/lttng: $(B)/bin/weft
$(LTTNG_PREFIX)/bin/lttng-sessiond: $(B)/bin/weftd
$(LTTNG_PREFIX)/bin/lttng $(LTTNG_PREFIX)/bin/lttng-sessiond:
	@mkdir -p $(@D)
	ln -sf ../../../../bin/$(<F) $@

$(LTTNG_PREFIX)/lib/pkgconfig/lttng-ctl.pc: tools/ctl/lttng-ctl.pc
	install -D -m 644 $< $@

.PHONY: install-ctl
install: install-ctl
install-ctl: all
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' $(B)/lib/$(CTL_SONAME)

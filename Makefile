# SPDX-License-Identifier: MIT
# `make help` lists the targets. Everything is built under $(B), which is laid out like an install.

VERSION := 0.1.0
B ?= build
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib

ifeq ($(origin CC),default)
CC := $(CROSS_COMPILE)gcc
endif
ifeq ($(origin AR),default)
AR := $(CROSS_COMPILE)ar
endif
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

.DEFAULT_GOAL := all
include tools/settings.mk

# The target's headers and libraries, unless CC and the environment of pkg-config name them already.
ifdef SYSROOT
override CC += --sysroot=$(SYSROOT)
pc_folders := $(addprefix $(SYSROOT)/usr/,lib/$(shell $(CC) -print-multiarch) lib share)
override PKG_CONFIG := PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) PKG_CONFIG_PATH= \
	PKG_CONFIG_LIBDIR=$(subst $() ,:,$(pc_folders:=/pkgconfig)) $(PKG_CONFIG)
endif
MACHINE = $(shell $(CC) -dumpmachine)

# BOARD=1 builds without libbabeltrace2 and libpfm4, and defines WEFT_BOARD. NO_READERS=1 also does without
# GLib and libdw: it leaves out the commands that read traces, and tools/board/ stands in for them.
READ_FOLDERS := $(addprefix tools/,decode read spans code view present report export align deadline ending system)
LEFT_OUT := $(if $(NO_READERS),$(READ_FOLDERS:=/%),tools/board/%) $(if $(BOARD),tools/decode/babeltrace%)
sources = $(filter-out $(LEFT_OUT),$(wildcard $(1)))

WARNINGS := -Wall -Wextra -Wno-unused-parameter -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
	-Wformat=2 -Wundef -Wvla -Wpointer-arith -Wwrite-strings -Wimplicit-fallthrough \
	$(if $(WERROR),-Werror)
ALL_CFLAGS = -std=gnu11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -D_TIME_BITS=64 -DWEFT_VERSION='"$(VERSION)"' \
	-I. -Imodule -Ilib/include -I$(B) -pthread $(if $(BOARD),-DWEFT_BOARD) \
	$(if $(NO_READERS),-DWEFT_NO_READERS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS)
# Everything that is installed has full RELRO: its relocations are done at load, then made read-only.
ALL_LDFLAGS = $(CFLAGS) -Wl,-z,relro,-z,now $(LDFLAGS)

objects = $(patsubst %.c,$(B)/obj/%.o,$(1))
libs = $(shell $(PKG_CONFIG) $(LIBS_KIND) --libs $(1))
if_accepted = $(shell $(CC) -Werror $(1) -S -o /dev/null -xc /dev/null 2>/dev/null && echo $(1))

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all lib install clean help deps demo

all: lib $(B)/bin/weft $(B)/bin/weftd ## build the library, the daemon and the command

$(B)/obj/%.o: %.c Makefile $(SETTINGS)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MD -MP -MT $@ -c -o $@ $<

include tools/near.mk

# The library. Its calls bind at load time, whatever LDFLAGS says, so that a probe never enters the loader.

LIB_OBJECTS := $(call objects,$(wildcard lib/*.c lib/shared/*.c))
SONAME := libweft.so.1

$(call and_near,$(LIB_OBJECTS)): ALL_CFLAGS += -Wcast-align -fPIC -fvisibility=hidden -fno-plt \
	-ffunction-sections -fdata-sections
# With -O2, only the debugging information has the tables for unwinding these. They run as a program,
# a thread or a channel starts.
NO_UNWINDING = $(if $(filter -O2,$(CFLAGS)),-fno-asynchronous-unwind-tables -fno-unwind-tables)
START_SOURCES := adoption attach binaries counter-ask early elf-file identity lineage loaded map prepare register rseq \
	stack $(addprefix shared/,beacon dump filter-bind fingerprint instance namespace registry rules screen spent)
$(call and_near,$(START_SOURCES:%=$(B)/obj/lib/%.o)): ALL_CFLAGS += $(NO_UNWINDING)
# Even with -Os, GCC moves constants out of loops, into registers that it then has to save.
SMALL_CODE := -Os -fomit-frame-pointer $(call if_accepted,-fno-move-loop-invariants)
# Only these files run for each event. With -O2, the rest is compiled for size.
PROBE_SOURCES := callstack context counter-thread counters emit format gate map printf ring seal span state \
	$(addprefix shared/,counter-perf filter-run glob subject)
$(call and_near,$(filter-out $(PROBE_SOURCES:%=$(B)/obj/lib/%.o),$(LIB_OBJECTS))): \
	ALL_CFLAGS += $(if $(filter -O2,$(CFLAGS)),$(SMALL_CODE))

lib: $(B)/lib/libweft.so $(B)/lib/libweft.a $(B)/lib/pkgconfig/weft.pc ## build only the library

$(B)/lib/$(SONAME): $(call near,$(LIB_OBJECTS)) lib/libweft.map
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -shared -pthread -o $@ $(filter %.o,$^) -Wl,-soname,$(SONAME) $(NEAR_LDFLAGS) \
		-nostartfiles -Wl,--version-script=lib/libweft.map,--gc-sections,-z,now,-z,nodelete

$(B)/lib/libweft.so: $(B)/lib/$(SONAME)
	ln -sf $(SONAME) $@

$(B)/lib/libweft.a: $(filter-out %/dso-handle.o,$(LIB_OBJECTS))
	@mkdir -p $(@D)
	rm -f $@
	$(AR) rcs $@ $^

# $(call fill_in,PREFIX,LIBDIR) is a filter. Paths are relative, so that an install can be moved.
relative = $(shell realpath -ms --relative-to='$(1)/' '$(2)/')
fill_in = sed 's|@VERSION@|$(VERSION)|; s|@SONAME@|$(SONAME)|; \
	s|@LIBDIR_FROM_PREFIX@|$(call relative,$(1),$(2))|; s|@PREFIX_FROM_LIBDIR@|$(call relative,$(2),$(1))|'

$(B)/lib/pkgconfig/weft.pc: lib/weft.pc.in $(SETTINGS)
	@mkdir -p $(@D)
	$(call fill_in,$(B),$(B)/lib) $< >$@

# The daemon and the command. Archives give each of them only the shared files that it calls.

DAEMON_OBJECTS := $(call objects,$(filter-out daemon/main.c,$(call sources,daemon/*.c daemon/*/*.c)))
WEFTD_OBJECTS := $(B)/obj/daemon/main.o $(DAEMON_OBJECTS)
WEFTD_LIBS = $(call libs,liburcu-cds liburcu-memb jansson libelf libtraceevent libzstd) $(if $(BOARD),,-lpfm)
DAEMON_LIBS = $(B)/obj/daemon.a $(B)/lib/libweft.a $(WEFTD_LIBS)
TOOL_OBJECTS := $(call objects,$(filter-out tools/ctl/%,$(call sources,tools/*.c tools/*/*.c)))

$(call and_near,$(DAEMON_OBJECTS)): ALL_CFLAGS += -ffunction-sections -fdata-sections
# Nothing unwinds the daemon's stack at run time. With -O2, only the debugging information has the
# tables for that, which would otherwise take an eighth of the program.
$(call and_near,$(WEFTD_OBJECTS)): ALL_CFLAGS += $(NO_UNWINDING)
# Only these files handle each event. With -O2, the rest is compiled for size.
PER_EVENT := ctf/encode ctf/event-class drain/copy drain/packets drain/records drain/retained \
	$(addprefix kernel/,convert filter pump pump-lane pump-ring task) trigger/condition trigger/open-spans
# For a board, GCC also optimises across files. The objects still have their code, for a linker that cannot.
FOR_SIZE := $(SMALL_CODE) $(if $(BOARD),$(call if_accepted,-flto=auto -ffat-lto-objects \
	-fno-caller-saves -fno-thread-jumps -fno-tree-tail-merge -fno-shrink-wrap))
$(call and_near,$(filter-out $(PER_EVENT:%=$(B)/obj/daemon/%.o),$(WEFTD_OBJECTS))): \
	ALL_CFLAGS += $(if $(filter -O2,$(CFLAGS)),$(FOR_SIZE))

$(B)/obj/daemon.a: $(DAEMON_OBJECTS)
	rm -f $@
	$(AR) qcs $@ $^

$(call and_near,$(B)/obj/daemon/kernel/fixed.o): $(B)/syscall-table.h
$(B)/syscall-table.h: daemon/kernel/syscall-table.sh daemon/kernel/syscalls.tbl $(SETTINGS)
	@mkdir -p $(@D)
	$< $(CC) $(CPPFLAGS) >$@

# When GCC optimises across files, the flags of the link decide whether it pads strings.
$(B)/bin/weftd: $(call near,$(WEFTD_OBJECTS) $(filter $(B)/obj/lib/shared/%,$(LIB_OBJECTS)))
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) $(if $(filter -O2,$(CFLAGS)),-Os) $(NEAR_LDFLAGS) \
		-pthread -Wl,--gc-sections -o $@ $^ $(WEFTD_LIBS)

$(B)/bin/weft: $(TOOL_OBJECTS) $(B)/obj/daemon.a $(B)/lib/libweft.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -pthread -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(READ_LIBS) $(OBSERVE_LIBS) \
		$(call libs,liburcu-cds liburcu-memb libelf jansson libzstd)

# $(call install_filled,TEMPLATE,FOLDER-IN-LIBDIR)
install_filled = $(call fill_in,$(PREFIX),$(LIBDIR)) $(1) | \
	install -D -m 644 /dev/stdin '$(DESTDIR)$(LIBDIR)/$(2)/$(notdir $(1:.in=))'

install: all install-lttng ## install under DESTDIR and PREFIX, with libraries in LIBDIR
	install -D -t '$(DESTDIR)$(PREFIX)/bin' $(B)/bin/weft $(B)/bin/weftd
	install -D -m 644 -t '$(DESTDIR)$(LIBDIR)' $(B)/lib/$(SONAME) $(B)/lib/libweft.a
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libweft.so'
	$(call install_filled,lib/weft.pc.in,pkgconfig)
	$(call install_filled,lib/cmake/WeftConfig.cmake.in,cmake/Weft)
	$(call install_filled,lib/cmake/WeftConfigVersion.cmake.in,cmake/Weft)
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/include/weft' lib/include/weft/*.h

# Programs with probes find the library beside them, wherever the build folder is.
link_probes = $(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $(filter %.o,$^) -Wl,--as-needed \
	-L$(B)/lib -lweft -Wl,-rpath,'$$ORIGIN/$(1)/lib'

$(B)/examples/%: $(B)/obj/Documentation/examples/%.o $(B)/lib/libweft.so
	@mkdir -p $(@D)
	$(call link_probes,..)

deps: ## install the Debian packages that are missing
	@.ci/deps $(MAKECMDGOALS)

# With -j, goals that are named together would otherwise start before the packages are there.
ifneq ($(filter deps,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

demo: ## start an example server, and say why one of its requests is slow
	$(MAKE) -s -j$$(nproc) all $(B)/examples/orders $(B)/examples/server
	@Documentation/examples/demo $(B)

clean: ## remove what was built
	rm -rf $(B) weft.ko

help: ## list the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 16

include lib/lttng/lttng.mk
include lib/preload/preload.mk
include lib/python/python.mk
include tools/ctl/ctl.mk
include tools/observe/observe.mk
include tools/read/read.mk
include module/module.mk
include tools/board.mk
include Documentation/man/man.mk
include debian/deb.mk
include tests/tests.mk
include tests/fuzz/fuzz.mk
include tests/system/programs/campaign/campaign.mk
include tests/bench/bench.mk
include .ci/lint.mk
-include $(shell find $(B)/obj -name '*.d' 2>/dev/null)

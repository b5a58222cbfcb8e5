# SPDX-License-Identifier: MIT
# The Makefile of a release's sources.tar.xz. All but tour-static link with the libraries in $WEFT_BUILD.

VPATH := tests/system/programs tests/system/programs/lttng
CPPFLAGS := -I. -Ilib/include -Ilib/lttng/include
LDFLAGS := -L$(WEFT_BUILD)/lib
LIB_FLAGS := -std=gnu11 -O1 -pthread -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -D_TIME_BITS=64 -Imodule

all: tour tour-static fields control

tour: LDLIBS := -lweft
fields: LDLIBS := -l:libweft-lttng.so.1 -lweft
fields: fields-provider.c
control: LDLIBS := -l:libweft-ctl.so.1

tour-static: tour.c $(wildcard lib/*.c lib/shared/*.c)
	$(CC) $(CPPFLAGS) $(LIB_FLAGS) -static -o $@ $^

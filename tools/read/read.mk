# SPDX-License-Identifier: MIT
#
# The parts of the command that read traces. libsupc++ is there for its demangler.

READ_OBJECTS := $(call objects,$(wildcard $(HOST_FOLDERS:=/*.c)))
READ_CFLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags glib-2.0))
READ_LIBS = $(call libs,babeltrace2 glib-2.0 libdw libzstd) -lsupc++ -lm
READ_CFLAGS += $(shell $(PKG_CONFIG) --atleast-version=2.1 babeltrace2 && echo -DHAVE_BT_BLOB)
TIDY_CFLAGS += $(READ_CFLAGS)

$(READ_OBJECTS): ALL_CFLAGS += $(READ_CFLAGS)

# SPDX-License-Identifier: MIT
#
# The parts of the command that read traces. libsupc++ is there for its demangler.

READ_OBJECTS := $(call objects,$(call sources,$(READ_FOLDERS:=/*.c)))
no_readers = $(error the commands that read traces need GLib and libdw, and pkg-config does not find both. \
	Add them, or leave those commands out with NO_READERS=1)
READ_CFLAGS = $(patsubst -I%,-isystem %,$(or \
	$(shell $(PKG_CONFIG) --exists libdw && $(PKG_CONFIG) --cflags glib-2.0),$(no_readers)))
READ_LIBS = $(if $(NO_READERS),,$(call libs,$(if $(BOARD),,babeltrace2) glib-2.0 libdw libzstd) -lsupc++ -lm)
READ_CFLAGS += $(if $(BOARD),,$(shell $(PKG_CONFIG) --atleast-version=2.1 babeltrace2 && echo -DHAVE_BT_BLOB))
TIDY_CFLAGS += $(READ_CFLAGS)

$(READ_OBJECTS): ALL_CFLAGS += $(READ_CFLAGS)

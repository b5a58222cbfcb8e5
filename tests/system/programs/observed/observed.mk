# SPDX-License-Identifier: MIT
# The programs that are recorded from outside. They are built beside the others.

OBSERVED_SOURCES := $(wildcard tests/system/programs/observed/*.c)
OBSERVED_PROGRAMS := $(addprefix $(B)/tests/system/programs/,$(notdir $(OBSERVED_SOURCES:.c=)))

# Their stacks have to be unwound by tables, which 32-bit ARM has only when asked.
$(call objects,$(OBSERVED_SOURCES)): ALL_CFLAGS += -fomit-frame-pointer -funwind-tables

$(OBSERVED_PROGRAMS): $(B)/tests/system/programs/%: $(B)/obj/tests/system/programs/observed/%.o \
		$(B)/lib/libweft.so
	@mkdir -p $(@D)
	$(call link_probes,../../..)

system-programs: $(OBSERVED_PROGRAMS)

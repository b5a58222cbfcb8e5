# SPDX-License-Identifier: MIT

$(B)/tests/system/programs/region-writer: $(B)/obj/tests/system/programs/region/region-writer.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^

system-programs: $(B)/tests/system/programs/region-writer

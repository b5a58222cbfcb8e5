# SPDX-License-Identifier: MIT

$(B)/tests/system/programs/disk/disk.so: tests/system/programs/disk/disk.c $(SETTINGS)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -fPIC -fvisibility=default -shared -o $@ $<

system-programs: $(B)/tests/system/programs/disk/disk.so

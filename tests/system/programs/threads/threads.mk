# SPDX-License-Identifier: MIT
# The same probes twice: in a library that a program opens, and in an archive that is linked hard.

THREADS := $(B)/tests/system/programs/threads
THREADS_SOURCES := $(wildcard tests/system/programs/threads/*.[ch] lib/include/weft/*.h) \
	tests/system/programs/sequence.h tests/system/programs/testing.h $(SETTINGS)

$(THREADS)/plugin.so: $(THREADS_SOURCES) $(B)/lib/libweft.so
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -fPIC -shared -o $@ tests/system/programs/threads/plugin.c \
		-L$(B)/lib -lweft -Wl,-rpath,'$$ORIGIN/../../../../lib'

$(THREADS)/opener: $(THREADS_SOURCES)
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ tests/system/programs/threads/main.c -ldl

$(THREADS)/linked: $(THREADS_SOURCES) $(B)/lib/libweft.a
	@mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -flto -ffunction-sections -fdata-sections -c -o $@.o tests/system/programs/threads/plugin.c
	$(CROSS_COMPILE)gcc-ar rcs $@.a $@.o
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -DPLUGIN_IS_LINKED -static -flto -Wl,--gc-sections -o $@ \
		tests/system/programs/threads/main.c $@.a $(B)/lib/libweft.a

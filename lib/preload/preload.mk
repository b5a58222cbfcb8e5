# SPDX-License-Identifier: MIT
# The preload helpers. Launchers ask for them by LTTng's file names, so they lie in its prefix.

HELPERS := $(patsubst %,$(LTTNG_PREFIX)/lib/liblttng-ust-%.so, \
	libc-wrapper pthread-wrapper cyg-profile cyg-profile-fast dl)
HELPER_OBJECTS := $(call objects,$(wildcard lib/preload/*.c))

lib: $(HELPERS)

# A cancelled thread unwinds through a wrapper, and a compiler must not turn one into another.
$(HELPER_OBJECTS): $(wildcard lib/include/weft/*.h)
$(HELPER_OBJECTS): ALL_CFLAGS += -fPIC -fvisibility=hidden -fno-plt -funwind-tables -fno-builtin \
	-fno-omit-frame-pointer

$(LTTNG_PREFIX)/lib/liblttng-ust-dl.so: $(call objects,lib/preload/dl-caller.c lib/loaded.c lib/elf-file.c \
	lib/preload/dl-root.c lib/shared/fingerprint.c)

$(filter %/liblttng-ust-cyg-profile.so %-fast.so,$(HELPERS)): \
	$(call objects,$(patsubst %,lib/preload/%.c,catches definitions longjmp own-stack))

# The lock helper has both versions of the functions that glibc has two of.
$(B)/obj/lib/preload/pthread-wrapper.map: lib/preload/pthread-wrapper.map.in lib/preload/cond-versions.h \
		$(B)/obj/lib/preload/pthread-wrapper.o
	$(CC) $(CPPFLAGS) $(CFLAGS) -E -P -xc -o $@ $<

preload_objects = $(call objects,$(1:%=lib/preload/%.c))

$(LTTNG_PREFIX)/lib/liblttng-ust-dl.so: $(call preload_objects,exec process)
$(LTTNG_PREFIX)/lib/liblttng-ust-libc-wrapper.so: \
	$(call preload_objects,allocator-wrapper allocators definitions table)
$(LTTNG_PREFIX)/lib/liblttng-ust-pthread-wrapper.so: $(B)/obj/lib/preload/pthread-wrapper.map \
	$(call preload_objects,definitions mappings mmap-wrapper shared-locks table)

$(HELPERS): $(LTTNG_PREFIX)/lib/liblttng-ust-%.so: $(B)/obj/lib/preload/%.o \
		$(call preload_objects,helper loader-list loader-lock thread-names vfork) $(B)/lib/libweft.so
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -shared -pthread -o $@ $(filter %.o,$^) -L$(B)/lib -lweft -ldl \
		-Wl,-rpath,'$$ORIGIN',-z,now,-z,nodelete $(patsubst %,-Xlinker --version-script=%,$(filter %.map,$^))

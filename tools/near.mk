# SPDX-License-Identifier: MIT
#
# In a file that spans less than 1 MiB, arm64 forms an address with one instruction in place of two.
# The shared libweft and the dynamic weftd are such files, so there they get objects of their own.
# The archives keep the usual code, because a program of any size may link them.

near_cflags := -mcmodel=tiny -falign-functions=4 -falign-jumps=4
# For an erratum of the Cortex-A53, GNU ld may add a page of stubs, by the chance of where an instruction
# lies. Its other remedy takes no room, and serves the same files.
near_ldflags := -Wl,--fix-cortex-a53-843419=adr

# Instrumented code, or a library that is linked in, may take a file past that size.
may_be_large = $(or $(filter-out -O2,$(lastword -O0 $(filter -O%,$(CFLAGS)))), \
	$(filter -static% -fsanitize% -fprofile% --coverage,$(CFLAGS) $(LDFLAGS)), \
	$(filter lib%,$(foreach name,c elf traceevent zstd,$(shell $(CC) -print-file-name=lib$(name).so))))
# Not every linker knows the relocations.
linker_can = $(shell echo 'extern __thread int a; extern int b; int f(void) { return a + b; }' | \
	$(CC) $(LDFLAGS) $(near_cflags) $(near_ldflags) -fPIC -ftls-model=initial-exec -shared -nostdlib \
	-o /dev/null -xc - 2>/dev/null && echo yes)
IS_NEAR := $(and $(filter aarch64,$(TARGET_CPU)),$(if $(may_be_large),,$(linker_can)))
NEAR_LDFLAGS := $(if $(IS_NEAR),$(near_ldflags))

# $(call near,OBJECTS) gives the objects for those two files, and $(call and_near,OBJECTS) both kinds.
near = $(if $(IS_NEAR),$(1:$(B)/obj/%=$(B)/obj/near/%),$(1))
and_near = $(sort $(1) $(call near,$(1)))

$(B)/obj/near/%.o: %.c Makefile $(SETTINGS)
	@mkdir -p $(@D)
	$(CC) $(filter-out -ffat-lto-objects,$(ALL_CFLAGS)) $(near_cflags) -MD -MP -MT $@ -c -o $@ $<

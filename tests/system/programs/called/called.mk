# SPDX-License-Identifier: MIT
# A program for --call. It is built the same in every build, since its tail calls need -O2.

CALLED := tests/system/programs/called
CALLED_FLAGS = -O2 -g -D_GNU_SOURCE -Wall -fPIC -fno-semantic-interposition -funwind-tables \
	$(filter -m%,$(CFLAGS))
CALLED_CXX = $(if $(CROSS_COMPILE),clang++ --target=$(CROSS_COMPILE:-=),$(CXX))

$(B)/$(CALLED)/libfar.so: $(CALLED)/far.c $(CALLED)/called.h
	@mkdir -p $(@D)
	$(CC) $(CALLED_FLAGS) -shared -o $@ $<

$(B)/$(CALLED)/called: $(CALLED)/called.c $(CALLED)/thrower.cc $(B)/$(CALLED)/libfar.so
	$(CALLED_CXX) $(CALLED_FLAGS) -c -o $@.o $(CALLED)/thrower.cc
	$(CC) $(CALLED_FLAGS) $(if $(SYSROOT),--sysroot=$(SYSROOT)) -pthread -o $@ $< $@.o -L$(@D) -lfar \
		-Wl,-rpath,'$$ORIGIN' -lsupc++ -shared-libgcc

system-programs: $(B)/$(CALLED)/called

.PHONY: check-attaches

check-attaches: system-programs ## attach with --call 1,000 times, with kills among them; it takes root
	@WEFT_BUILD='$(abspath $(B))' WEFT_ROUNDS=1000 tests/run --filter 'attaches and kills' \
		tests/system/observe/calls.bats

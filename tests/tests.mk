# SPDX-License-Identifier: MIT
#
# Each tests/SUITE/NAME.c is a whole program, built as $(B)/tests/SUITE/NAME.

test_programs = $(patsubst %.c,$(B)/%,$(wildcard tests/$(1)/*.c))

$(B)/tests/unit/%: $(B)/obj/tests/unit/%.o $(B)/obj/daemon.a $(B)/lib/libweft.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $< $(DAEMON_LIBS) $(call libs,cmocka)

$(B)/tests/system/programs/%: $(B)/obj/tests/system/programs/%.o $(B)/lib/libweft.so
	@mkdir -p $(@D)
	$(call link_probes,../../..)

$(B)/tests/vm/%: $(B)/obj/tests/vm/%.o $(B)/lib/libweft.so
	@mkdir -p $(@D)
	$(call link_probes,../..)

include tests/system/programs/observed/observed.mk
include tests/system/programs/called/called.mk
include tests/system/programs/disk/disk.mk
include tests/system/programs/locate/locate.mk
include tests/system/programs/region/region.mk
include tests/system/programs/threads/threads.mk

.PHONY: check check-debug-kernel check-long check-unit check-model check-system check-vm
.PHONY: check-reports check-reports-planted check-clocks
.PHONY: check-distributions check-packages unit-programs model-programs system-programs vm-programs

unit-programs: $(call test_programs,unit)
model-programs:
system-programs: all $(call test_programs,system/programs) \
	$(patsubst Documentation/%.c,$(B)/%,$(wildcard Documentation/examples/*.c))
vm-programs: system-programs $(call test_programs,vm)

# $(call run_suites,SUITE...)
define run_suites
@$(MAKE) -s --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) $(1:=-programs)
@WEFT_BUILD='$(abspath $(B))' tests/run $(1)
endef

check: ## run all tests
	$(call run_suites,vm model fuzz system unit)

check-long: vm-programs ## run the tests of volume with ten million events each
	@WEFT_BUILD='$(abspath $(B))' WEFT_MANY=10000000 tests/run tests/vm/record.bats \
		tests/vm/arm.bats tests/vm/two-boards.bats tests/vm/board.bats tests/vm/device.bats tests/vm/early.bats tests/system/library/record.bats \
		tests/vm/region.bats \
		tests/system/library/stress.bats tests/system/daemon/channels.bats tests/system/manual/manual.bats
	@WEFT_BUILD='$(abspath $(B))' WEFT_PROGRAMS=100000 tests/run tests/system/daemon/memory.bats
	@WEFT_BUILD='$(abspath $(B))' WEFT_MANY=10000000 tests/run tests/vm/long/dax.bats tests/vm/long/relay.bats tests/vm/long/systemd.bats \
		tests/system/relay/relay.bats tests/system/relay/killed.bats tests/system/relay/faults.bats
	@WEFT_BUILD='$(abspath $(B))' WEFT_ROUNDS=1000 tests/run tests/vm/counters.bats \
		tests/system/daemon/counters.bats tests/system/library/python.bats

# The kernel is built once, which takes some minutes. What is left out does not run the module, or
# only runs it again.
check-debug-kernel: vm-programs ## run the guest tests on a kernel with KASAN, lockdep and kmemleak
	@export WEFT_BUILD='$(abspath $(B))' WEFT_GUEST_KERNEL=x86-debug WEFT_GUEST_SLOWDOWN=8 \
		WEFT_KERNEL_SOURCES=module WEFT_MANY=100000 WEFT_JOBS=1; status=0; \
	tests/run tests/vm/kernel-events.bats || status=1; \
	tests/run --filter '^6\.12:|Linux 6\.12' \
		$(filter-out %/kernel-events.bats,$(wildcard tests/vm/*.bats)) || status=1; exit $$status

check-distributions: vm-programs ## test on each kernel and Debian release that the manual names; it takes root
	@WEFT_BUILD='$(abspath $(B))' tests/distributions/run $(ON)

check-packages: deb ## install the packages, and a clone, in a fresh Debian root; it takes root
	@WEFT_BUILD='$(abspath $(B))' tests/run tests/packages/packages.bats

SEEDS ?= 10000
FIRST ?= 1

check-reports: $(B)/bin/weft ## judge the reports of SEEDS simulated worlds, from the seed FIRST
	@tests/simulator/simulate.py --weft $< --first $(FIRST) --seeds $(SEEDS)

check-clocks: $(B)/bin/weft ## align SEEDS made-up sets of machines, from the seed FIRST
	@tests/simulator/clocks.py --weft $< --first $(FIRST) --seeds $(SEEDS)

check-reports-planted: $(B)/bin/weft ## plant faults in the report, and see the simulator find them
	@tests/simulator/plant.py $(B)

check-unit: ## test the daemon's and the library's parts, one at a time
	$(call run_suites,unit)

check-model: ## search the models of the ring protocol
	$(call run_suites,model)

check-system: ## record programs on this machine, without the module
	$(call run_suites,system)

check-vm: ## test the module, in QEMU guests
	$(call run_suites,vm)

KILLS ?= 70

.PHONY: check-kills
check-kills: vm-programs ## kill each of three guests KILLS times at random, and judge what the next boot recovers
	@set -e; work=$$(mktemp -d); for flavour in x86-6.1 arm64 armhf; do \
		WEFT_BUILD='$(abspath $(B))' tests/vm/kills.py $$flavour $$work/$$flavour panic \
			$$(seq $(KILLS) | sed 's/.*0$$/early/; s/[0-9].*/kill/'); done; rm -r $$work

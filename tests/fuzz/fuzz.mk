# SPDX-License-Identifier: MIT
#
# The builds with sanitizers. Each is this Makefile again, in a folder of its own.

HARNESSES := $(basename $(notdir $(wildcard tests/fuzz/harness/*.c)))
FUZZ_SECONDS ?= 60
SANITIZERS := -g -fsanitize=address,undefined -fno-sanitize-recover=all

# Not optimised, since that build takes a third of the time, and hides no access.
sanitized_make = $(MAKE) -s --no-print-directory B=$(B)/sanitized CC=clang CFLAGS='-O0 $(SANITIZERS)'
guided_make = $(MAKE) -s --no-print-directory B=$(B)/guided CC=clang \
	CFLAGS='-O1 $(SANITIZERS) -fsanitize=fuzzer-no-link'
tsan_make = $(MAKE) -s --no-print-directory B=$(B)/tsan CC=clang CFLAGS='-O1 -g -fsanitize=thread'

$(B)/obj/fuzz.a: $(call objects,$(filter-out %/seeded.c,$(wildcard tests/fuzz/*.c)) \
		tools/commands/saved-file.c $(wildcard $(patsubst %,tools/%/*.c,cli client decode recover)))
	rm -f $@
	$(AR) qcs $@ $^

$(B)/obj/tests/fuzz/%.o: ALL_CFLAGS += $(READ_CFLAGS)

HARNESS_INPUTS := $(B)/obj/tests/fuzz/fuzz.o $(B)/obj/fuzz.a $(B)/obj/daemon.a $(B)/lib/libweft.a
link_harness = $(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ $(DAEMON_LIBS) $(READ_LIBS)

$(B)/seeded/%: $(B)/obj/tests/fuzz/harness/%.o $(B)/obj/tests/fuzz/seeded.o $(HARNESS_INPUTS)
	@mkdir -p $(@D)
	$(link_harness)

$(B)/fuzzers/%: $(B)/obj/tests/fuzz/harness/%.o $(HARNESS_INPUTS)
	@mkdir -p $(@D)
	$(link_harness) -fsanitize=fuzzer

$(B)/annotated/weftd: $(call objects,daemon/main.c tests/fuzz/threads/urcu.c tests/fuzz/threads/guard.c) \
		$(B)/obj/daemon.a $(B)/lib/libweft.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $(filter %.o,$^) $(DAEMON_LIBS) \
		-Wl,--wrap=cds_lfht_add_unique,--wrap=cds_lfht_lookup,--wrap=mmap64

# The library is in these programs, and has the sanitizers too.
$(B)/linked/%: $(B)/obj/tests/system/programs/%.o $(B)/lib/libweft.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^

.PHONY: fuzz fuzz-programs tsan-programs check-fuzz check-regions check-sanitized check-threads

fuzz-programs: system-programs
	@+$(sanitized_make) $(addprefix $(B)/sanitized/,bin/weft bin/weftd linked/tour linked/stress \
		$(HARNESSES:%=seeded/%))

tsan-programs: system-programs
	@+$(tsan_make) $(B)/tsan/annotated/weftd

check-fuzz: ## run the seeded property tests, and a few system tests, with sanitizers
	$(call run_suites,fuzz)

IMAGES ?= 1000

check-regions: fuzz-programs ## recover IMAGES damaged regions of each architecture, and ten times as many built ones
	$(B)/sanitized/seeded/regions $(IMAGES)0
	ASAN_OPTIONS=detect_leaks=0 setarch -R tests/fuzz/regions.py $(B)/sanitized/bin/weft $${WEFT_SEED:-1} $(IMAGES)

check-sanitized: fuzz-programs ## run the unit and system tests with ASan and UBSan
	@+$(sanitized_make) unit-programs
	@WEFT_BUILD='$(abspath $(B))' tests/fuzz/sanitized

check-threads: tsan-programs ## run the daemon's tests with ThreadSanitizer
	@WEFT_BUILD='$(abspath $(B))' tests/run tests/fuzz/threads
	@WEFT_BUILD='$(abspath $(B))' tests/fuzz/sanitized --threads

fuzz: $(HARNESSES:%=fuzz-%) ## run libFuzzer on each parser for FUZZ_SECONDS; fuzz-NAME for one

.PHONY: fuzzers
fuzzers: fuzz-programs
	@+$(guided_make) $(HARNESSES:%=$(B)/guided/fuzzers/%)

$(HARNESSES:%=fuzz-%): fuzz-%: fuzzers
	@mkdir -p $(B)/corpus/$*
	$(B)/sanitized/seeded/$* 50 $(B)/corpus/$* >/dev/null
	$(B)/guided/fuzzers/$* -max_total_time=$(FUZZ_SECONDS) -timeout=60 -verbosity=0 \
		-print_final_stats=1 -artifact_prefix=$(B)/$*- $(B)/corpus/$*

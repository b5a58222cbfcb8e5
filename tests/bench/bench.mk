# SPDX-License-Identifier: MIT

# Loops start on a cache line, or their placement would decide the row of disabled probes.
BENCH_CFLAGS = $(ALL_CFLAGS) -falign-loops=64 -falign-functions=64
BENCH_SOURCES := tests/bench/probe-cost.c $(wildcard tests/bench/*.h) $(SETTINGS)

$(B)/bench/cost-weft: $(BENCH_SOURCES) $(B)/lib/libweft.so $(wildcard lib/include/weft/*.h)
	@mkdir -p $(@D)
	$(CC) $(BENCH_CFLAGS) -o $@ $< -L$(B)/lib -lweft -Wl,-rpath,'$$ORIGIN/../lib'

$(B)/bench/cost-lttng: $(BENCH_SOURCES)
	@mkdir -p $(@D)
	$(CC) $(BENCH_CFLAGS) $(LDFLAGS) -w -DBENCH_LTTNG_MACROS -o $@ $< $(call libs,lttng-ust)

$(B)/bench/cost-compat: $(BENCH_SOURCES) $(UST_FILES)
	@mkdir -p $(@D)
	$(CC) $(BENCH_CFLAGS) -DBENCH_LTTNG_MACROS -I$(LTTNG_PREFIX)/include -o $@ $< \
		-L$(LTTNG_PREFIX)/lib -llttng-ust -Wl,-rpath,'$$ORIGIN/../lib'

$(B)/bench/cost-untraced: $(BENCH_SOURCES)
	@mkdir -p $(@D)
	$(CC) $(BENCH_CFLAGS) -DBENCH_UNTRACED -o $@ $<

$(B)/bench/disabled: tests/bench/disabled.c $(B)/bench/cost-weft
	$(CC) $(BENCH_CFLAGS) -w -o $@ $< -L$(B)/lib -lweft -Wl,-rpath,'$$ORIGIN/../lib' \
		$(call libs,lttng-ust)

$(B)/bench/%: $(B)/obj/tests/bench/%.o $(B)/lib/libweft.so
	@mkdir -p $(@D)
	$(call link_probes,..)

$(B)/obj/tests/bench/report-calls.o: ALL_CFLAGS += -finstrument-functions

$(B)/bench/excess: $(B)/obj/tests/system/programs/excess.o $(B)/lib/libweft.so
	@mkdir -p $(@D)
	$(call link_probes,..)

# A test of compression records its spans.
system-programs: $(B)/bench/report-load

.PHONY: bench bench-probes bench-scale bench-report bench-compress bench-stacks bench-kernel bench-arm64

bench: ## run all the benchmarks, one after the other
	@for part in probes scale report compress stacks kernel arm64; do \
		$(MAKE) -s --no-print-directory bench-$$part || exit; done

bench-probes: $(addprefix $(B)/bench/,disabled cost-compat cost-lttng cost-untraced process-cost)
bench-probes: all ## measure probes and the daemon beside Debian's LTTng; ROWS=GLOB picks rows
	@tests/bench/run $(B) '$(or $(ROWS),*)'

bench-scale: $(addprefix $(B)/bench/,cost-weft excess process-cost)
bench-scale: all ## measure with 100 and 1,000 programs, and 1,600 and 16,000 kinds of event
	@tests/bench/scale $(B)

bench-report: $(addprefix $(B)/bench/,report-load report-calls)
bench-report: all ## measure report, view and export beside babeltrace2 and uftrace
	@tests/bench/report $(B)

bench-compress: all $(B)/bench/report-load $(B)/bench/process-cost ## measure what --compress saves and costs
	@tests/bench/compress $(B)

bench-stacks: all ## measure --stacks beside perf record; it takes root
	@tests/bench/stacks $(B)

bench-kernel: all $(B)/bench/kernel-cost ## count the instructions of kernel events, beside ftrace
	@WEFT_BUILD='$(abspath $(B))' tests/bench/kernel

bench-arm64: ## count the instructions of probes in an arm64 guest, beside Debian's LTTng
	@WEFT_BUILD='$(abspath $(B))' tests/bench/instructions

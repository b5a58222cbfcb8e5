# SPDX-License-Identifier: GPL-2.0

obj-m := weft.o
weft-y := anchor.o arenas.o clock_page.o contexts.o counters.o device.o irq.o kernel_channel.o \
	kernel_ring.o net.o pages.o sched.o syscalls.o tracepoints.o tracked.o watch.o
weft-y += early.o module_inits.o
weft-y += $(addprefix region/,cache.o calls.o channels.o directory.o ending.o find.o log.o \
	memory.o progress.o recording.o timers.o window.o write_back.o)
weft-$(CONFIG_EVENT_TRACING) += arrivals.o tap_instance.o tapped.o taps.o
weft-$(and $(CONFIG_EVENT_TRACING),$(CONFIG_PERF_EVENTS)) += tap_faults.o tap_perf.o
weft-y := $(addprefix module/,$(weft-y))

# What the kernel's headers have is found by compiling each block of questions.c against them.
# That file's own object asks nothing. It shows that the compiler works, so that a failure means
# "no", and kbuild makes it again whenever the headers or the flags change.
compat := module/compat
questions := $(shell sed -n 's/^.ifdef ASK_\([A-Z_]*\).*/\1/p' $(src)/$(compat)/questions.c)
answers := $(questions:%=$(compat)/%.answer)
targets += $(compat)/questions.o
clean-files += $(answers) $(compat)/answers.inc
ccflags-y += -I$(obj)/$(compat)

$(answers:%=$(obj)/%): $(obj)/$(compat)/%.answer: $(obj)/$(compat)/questions.o
	$(Q)if $(CC) $(c_flags) -w -fsyntax-only -DASKING -DASK_$* $(src)/$(compat)/questions.c \
		2>/dev/null; then echo '#define WEFT_HAS_$* 1'; else echo '#define WEFT_HAS_$* 0'; fi >$@

$(obj)/$(compat)/answers.inc: $(answers:%=$(obj)/%)
	$(Q)cat $^ >$@

$(weft-y:%=$(obj)/%): $(obj)/$(compat)/answers.inc

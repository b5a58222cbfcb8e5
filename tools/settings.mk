# SPDX-License-Identifier: MIT
#
# $(SETTINGS) records the tools and flags that $(B) was built with, one NAME=VALUE on each line.
# Whatever the compiler makes depends on that file, which is written again only when one differs.

SETTINGS := $(B)/settings
CHOICES := CC AR PKG_CONFIG CPPFLAGS CFLAGS LDFLAGS SYSROOT BOARD NO_READERS

recorded = $(shell sed -n 's/^$(1)=//p' $(SETTINGS) 2>/dev/null)
differs = $(if $(subst |$(strip $(1))|,,|$(strip $(2))|),yes)
is_given = $(filter-out undefined default file,$(origin $(1)))
quoted = '$(subst ','\'',$(1))'

# $(call cpu_of,COMPILER) is empty if that compiler is not on the path.
cpu_of = $(firstword $(subst -, ,$(shell $(1) -dumpmachine 2>/dev/null)))
host_cpu := $(firstword $(subst -, ,$(MAKE_HOST)))

# One name may stand for another compiler, or another sysroot, than it did before.
TARGET_CPU := $(call cpu_of,$(CC) $(CFLAGS))
TOOLCHAIN := $(shell $(CC) --version 2>/dev/null | head -n 1) $(realpath $(SYSROOT))

# An install that contradicts no setting of the last build installs that build, although sudo has
# cleared the environment or the flags are not repeated. CROSS_COMPILE is never taken over, so an
# install is for the machine that its own command names.
only_installs := $(if $(filter-out install install-%,$(or $(MAKECMDGOALS),all)),,$(wildcard $(SETTINGS)))
contradictions = $(foreach name,CROSS_COMPILE $(foreach name,$(CHOICES),$(if $(call is_given,$(name)),$(name))), \
	$(call differs,$($(name)),$(call recorded,$(name))))

ifneq ($(only_installs),)
ifeq ($(strip $(contradictions)),)
ifeq ($(filter-out $(call recorded,TARGET_CPU),$(TARGET_CPU)),)
$(foreach name,$(CHOICES) TARGET_CPU TOOLCHAIN,$(eval $(name) := $$(call recorded,$(name))))
else ifneq ($(call differs,$(CC) $(CFLAGS),$(call recorded,CC) $(call recorded,CFLAGS)),)
$(error $(B) was built for $(call recorded,TARGET_CPU), with CC="$(call recorded,CC)", and this \
	install is for $(TARGET_CPU). Give it the same CC and CFLAGS, or run "make" first)
endif
endif
endif

RECORDED := $(CHOICES) CROSS_COMPILE TARGET_CPU TOOLCHAIN VERSION
settings_lines := $(foreach name,$(RECORDED),$(call quoted,$(name)=$(strip $($(name)))))

ifneq ($(shell printf '%s\n' $(settings_lines) | cmp -s - $(SETTINGS) || echo differs),)
.PHONY: $(SETTINGS)
endif

# CC comes before CROSS_COMPILE, even if it is only left over in the environment.
cross_cpu = $(if $(CROSS_COMPILE),$(call cpu_of,$(CROSS_COMPILE)gcc))
ignores_cross_compile = $(and $(filter $(host_cpu),$(TARGET_CPU)),$(filter-out $(host_cpu),$(cross_cpu)))

$(SETTINGS):
	$(if $(ignores_cross_compile),$(error CROSS_COMPILE is for $(cross_cpu), but CC="$(CC)" builds \
		for $(TARGET_CPU). Unset CC, or name the cross compiler in it))
	@mkdir -p $(@D)
	@printf '%s\n' $(settings_lines) >$@

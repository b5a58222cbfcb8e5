# SPDX-License-Identifier: GPL-2.0
#
# Rules for weft.ko, to be run from the top of the tree. FLAVOUR is a name in tests/vm/flavours.

B ?= build
KDIR ?= $(or $(KERNEL_SRC),/lib/modules/$(shell uname -r)/build)

# Left to itself, kbuild takes the architecture of the machine that it runs on.
kernel_arch = $(or $(ARCH),$(if $(filter aarch64%,$(MACHINE)),arm64,$(if $(filter arm%,$(MACHINE)),arm)))

MODULE_SOURCES = Kbuild $(wildcard module/*.[ch] module/*/*.[ch])

# $(call kbuild,FOLDER,KDIR,ARGUMENTS)
# Before Linux 6.13, kbuild writes beside the sources of a module, so it gets a tree of links.
# The lock lets several guests start at once.
kbuild = mkdir -p $(addprefix $(1)/,$(sort $(dir $(MODULE_SOURCES)))) && ( flock 9 && \
	find $(1) -type l -delete && \
	for file in $(MODULE_SOURCES); do ln -s $(CURDIR)/$$file $(1)/$$file; done && \
	$(MAKE) -C $(2) M=$(abspath $(1)) $(3) modules ) 9>$(1).lock

# $(call kbuild_guest,FOLDER,FLAVOUR,ARGUMENTS)
# A CC or CFLAGS that was meant for user space must not reach a guest's kernel. BTF would
# need pahole, and no test reads it.
kbuild_guest = kernel=$$(tests/vm/kernel $(2)) && eval "$$kernel" && export MAKEFLAGS=s && \
	$(call kbuild,$(1),"$$KDIR",ARCH=$$ARCH CROSS_COMPILE=$$CROSS_COMPILE \
		CONFIG_DEBUG_INFO_BTF_MODULES= $(3))

# One folder for each KDIR, since kbuild does not notice that it was given other headers.
module_folder = $(B)/module/kdir-$(firstword $(shell echo '$(realpath $(KDIR))' | cksum))

# kbuild also goes by dates, and a package dates its files from when it was made. So the folder is
# emptied when this sum changes, which covers the compiler and each header's time of arrival.
kernel_trees = . source $$(sed -n 's|^include \(.*\)/Makefile$$|\1|p' Makefile)
module_inputs_sum = { $(CROSS_COMPILE)gcc --version; $(CC) --version; echo $(TARGET_CPU); cd $(KDIR) && \
	for tree in $(kernel_trees); do find -H $$tree/Makefile $$tree/Module.symvers $$tree/include \
		$$tree/arch/*/include -type f -printf '%p %s %T@ %C@\n'; done | sort; } 2>/dev/null | cksum

# $(call elf_machine,FILE)
elf_machine = $$(LC_ALL=C readelf -h $(1) | sed -n 's/^ *Machine: *//p')

.PHONY: module module-built lint-module cross-module module-force

module: module-built ## build weft.ko, against the headers in KDIR
	cp $(module_folder)/weft.ko weft.ko

# A build that fails must not leave the module of another kernel at the top.
module-built:
	@$(if $(filter module,$(MAKECMDGOALS)),rm -f weft.ko)
	@test -f $(KDIR)/Makefile || { echo "No kernel headers in $(KDIR)." \
		"Install your kernel's headers, or set KDIR." >&2; exit 1; }
	@sum=$$($(module_inputs_sum)) && [ "$$sum" = "$$(cat $(module_folder)/inputs 2>/dev/null)" ] || \
		{ rm -rf $(module_folder) && mkdir -p $(module_folder) && echo "$$sum" >$(module_folder)/inputs; }
	+@$(call kbuild,$(module_folder),$(KDIR),$(addprefix ARCH=,$(kernel_arch)))
ifeq ($(ARCH)$(filter $(host_cpu),$(TARGET_CPU)),)
	@test -f $(module_folder)/empty.o || $(CC) $(CFLAGS) -c -x c -o $(module_folder)/empty.o /dev/null
	@built=$(call elf_machine,$(module_folder)/weft.ko) && \
	[ "$$built" = "$(call elf_machine,$(module_folder)/empty.o)" ] || { \
		echo "The headers in $(KDIR) gave a module for $$built, and CC builds for $(TARGET_CPU)." \
			"Set KDIR and CROSS_COMPILE for that machine's kernel." >&2; exit 1; }
endif

# Leaves $(B)/module/FLAVOUR/weft.ko.
module-for-%: module-force
	@$(call kbuild_guest,$(B)/module/$*,$*)

module-werror-%: module-force
	@echo "  W=1     $*"
	@$(call kbuild_guest,$(B)/module/werror-$*,$*,W=1 KCFLAGS=-Werror)

module-sparse-%: module-werror-%
	@echo "  SPARSE  $*"
	@$(call kbuild_guest,$(B)/module/werror-$*,$*,W=1 KCFLAGS=-Werror C=2 CF=-Wsparse-error)

# Debian 12's sparse cannot read the newest headers.
lint-module: module-werror-x86-newest
lint-module: module-sparse-x86-6.1 module-sparse-x86-6.12 ## check the module with W=1 and sparse

cross-module: module-werror-arm64 module-werror-armhf ## compile the module for ARM

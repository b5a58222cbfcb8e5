# SPDX-License-Identifier: MIT
# The process that the tests of -p attach to.

$(B)/tests/system/programs/kin: $(B)/obj/tests/system/programs/attach/kin.o $(B)/lib/libweft.so
	@mkdir -p $(@D)
	$(call link_probes,../../..)

system-programs: $(B)/tests/system/programs/kin

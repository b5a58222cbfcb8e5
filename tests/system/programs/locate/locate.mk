# SPDX-License-Identifier: MIT

$(B)/tests/system/programs/locate/locate: $(call objects,tests/system/programs/locate/locate.c \
		$(wildcard tools/locate/*.c)) $(B)/obj/daemon.a $(B)/lib/libweft.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -pthread -o $@ $^ $(OBSERVE_LIBS) $(call libs,libelf $(if $(NO_READERS),,libdw)) \
		$(DAEMON_LIBS)

system-programs: $(B)/tests/system/programs/locate/locate

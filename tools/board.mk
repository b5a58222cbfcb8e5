# SPDX-License-Identifier: MIT
# The folder that is copied to a board. Its programs need nothing that the board might lack.

include tools/boot/boot.mk

BOARD_FOLDER ?= $(B)/board
STRIP ?= $(CROSS_COMPILE)strip
BOARD_PROGRAMS := $(addprefix $(B)/static/,weft weftd weft-bench)

$(BOARD_PROGRAMS): LIBS_KIND := --static
$(B)/static/weft: $(TOOL_OBJECTS)
$(B)/static/weft: OWN_LIBS = $(READ_LIBS) $(OBSERVE_LIBS)
$(B)/static/weftd: $(B)/obj/daemon/main.o
$(B)/static/weft-bench: $(B)/obj/tests/bench/weft-bench.o

# glibc warns of every function that could ask for an NSS module. It has "files" and "dns" built in.
$(BOARD_PROGRAMS): $(B)/obj/daemon.a $(B)/lib/libweft.a
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -static -Wl,--gc-sections -pthread -o $@ $(filter %.o,$^) \
		$(OWN_LIBS) $(DAEMON_LIBS) $(LDLIBS)

.PHONY: board board-emptied

# This comes first, so that a build that fails does not leave the files of another board.
board-emptied:
	rm -rf $(addprefix $(BOARD_FOLDER)/,bin lib weft.ko)

ifdef BOARD
# The helpers find libweft through links beside them. A copy that follows links, as scp's, works too.
BOARD_LIBRARIES := $(addprefix $(B)/lib/,$(SONAME) $(UST_SONAME) $(CTL_SONAME)) $(HELPERS) \
	$(addprefix $(LTTNG_PREFIX)/lib/,$(SONAME) $(UST_SONAME) $(CTL_SONAME)) $(if $(WITH_PYTHON),$(PYTHON_FILES))

board: board-emptied $(BOARD_PROGRAMS) $(BOARD_LIBRARIES) $(if $(KDIR),module-built)
	install -D -t $(BOARD_FOLDER)/bin $(BOARD_PROGRAMS)
	tar -cC $(B) $(BOARD_LIBRARIES:$(B)/%=%) | tar -xmC $(BOARD_FOLDER)
	for unit in weftd weft-boot; do \
		install -D -m 644 debian/weft.$$unit.service $(BOARD_FOLDER)/lib/systemd/system/$$unit.service || exit; \
	done
	$(STRIP) $(BOARD_FOLDER)/bin/* $$(find $(BOARD_FOLDER)/lib -type f -name '*.so*')
	$(if $(KDIR),$(STRIP) --strip-debug -o $(BOARD_FOLDER)/weft.ko $(module_folder)/weft.ko)
else
board: ## gather static programs, the library and the module for a board; KDIR= omits the module
	+@$(MAKE) --no-print-directory BOARD=1 B=$(B)/for-$(MACHINE) \
		BOARD_FOLDER=$(BOARD_FOLDER) board
endif

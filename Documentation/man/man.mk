# SPDX-License-Identifier: MIT
# Man pages, the manual and bash completion. A board's build installs none of them.

MAN := $(B)/share/man

# The manual is installed with its folders, so that its links work there too.
MANUAL := $(wildcard $(addprefix Documentation/,*.md *.png */*.md examples/*.*))

# The pages of commands come from their --help, so those have to run here. WITH_MAN= leaves them out.
for_this_machine = $(filter $(firstword $(subst -, ,$(MACHINE)))-%,$(MAKE_HOST))
WITH_MAN ?= $(if $(CROSS_COMPILE)$(findstring --sysroot,$(CC)),,$(for_this_machine))

$(MAN)/man1/weft.1: Documentation/man/generate Documentation/man/from-help.awk \
		$(wildcard Documentation/man/*.roff) $(B)/bin/weft $(B)/bin/weftd $(LTTNG_PREFIX)/bin/lttng-gen-tp
	$< $(B) $(VERSION)

# Each other name of the page gets one that leads to it.
$(MAN)/man3/libweft.3: Documentation/man/libweft.3
	rm -rf $(@D)
	mkdir -p $(@D)
	for name in $$(sed -n 's/,//g; s/^libweft \(.*\) \\- .*/\1/p' $<); do \
		echo '.so man3/$(@F)' >$(@D)/$$name.3; \
	done
	sed 's/@VERSION@/$(VERSION)/' $< >$@

.PHONY: install-manual
install-manual: all
	for section in $(if $(WITH_MAN),man1 man8) man3; do \
		install -D -m 644 -t '$(DESTDIR)$(PREFIX)/share/man'/$$section $(MAN)/$$section/* || exit; \
	done
	for file in $(MANUAL:Documentation/%=%); do \
		install -D -m 644 Documentation/$$file '$(DESTDIR)$(PREFIX)/share/doc/weft'/$$file || exit; \
	done
	install -D -m 644 tools/completion.bash '$(DESTDIR)$(PREFIX)/share/bash-completion/completions/weft'
	ln -sf weft '$(DESTDIR)$(PREFIX)/share/bash-completion/completions/weftd'

ifndef BOARD
all: $(MAN)/man3/libweft.3 $(if $(WITH_MAN),$(MAN)/man1/weft.1)
install: install-manual
endif

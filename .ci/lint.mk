# SPDX-License-Identifier: MIT

tracked = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
C_FILES = $(call tracked,'*.c' '*.h' '*.cc' '*.cpp')
TIDY_FILES = $(filter-out module/% tests/vm/late/%,$(call tracked,'*.c'))
SCRIPTS = $(shell grep -lE '^.!.*(/|env )(sh|bash|bats)\b' $(call tracked)) \
	$(call tracked,'*.bash' '*.bats' '*.sh')

.PHONY: lint lint-format lint-layers lint-python lint-tidy lint-shell lint-warnings cross format

# The layers are checked last, on the objects that lint-warnings has built.
lint: lint-format lint-shell lint-python lint-warnings lint-tidy lint-module ## run every static check
	@$(MAKE) -s B=$(B)/werror WERROR=1 lint-layers

format: ## lay out the C files
	clang-format -i $(C_FILES)

lint-format:
	@echo "  FORMAT"
	@clang-format --dry-run --Werror $(C_FILES)

lint-shell:
	@echo "  SHELLCHECK"
	@shellcheck -x -P SCRIPTDIR $(sort $(SCRIPTS))

lint-python:
	@echo "  PYTHON  flake8, mypy"
	@flake8 --max-line-length 100 $(call tracked,'*.py')
	@mypy --strict --no-error-summary --cache-dir $(B)/mypy lib/python/weft lib/python/startup \
		.ci/check-layers.py

LAYERED_OBJECTS = $(sort $(LIB_OBJECTS) $(DAEMON_OBJECTS) $(B)/obj/daemon/main.o $(TOOL_OBJECTS) $(CTL_OBJECTS))

lint-layers: $(LAYERED_OBJECTS) ## check includes and symbols against the table in .ci/layers
	@echo "  LAYERS"
	@.ci/check-layers.py check $(B) $^

lint-warnings:
	@echo "  WERROR  gcc, clang"
	@$(MAKE) -s B=$(B)/werror WERROR=1 vm-programs unit-programs
	@$(MAKE) -s B=$(B)/werror-clang CC=clang WERROR=1 all

# The analyzer gives up on a function after this many steps. Clang's own limit is the default.
TIDY_STEPS = 225000

# The module is left to sparse, since only kbuild knows how to compile it.
lint-tidy: $(B)/syscall-table.h
	@echo "  TIDY"
	@printf '%s\n' $(TIDY_FILES) | xargs -P $$(nproc) -I{} clang-tidy --quiet {} -- $(ALL_CFLAGS) \
		$(TIDY_CFLAGS) -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_STEPS)

cross: cross-module ## compile a board's programs and the module for arm64 and 32-bit ARM
	@for target in arm64 armhf; do echo "  CROSS   $$target"; \
		WEFT_BUILD='$(B)' tests/vm/cross $$target WERROR=1 all || exit; done

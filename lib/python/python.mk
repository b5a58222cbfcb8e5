# SPDX-License-Identifier: MIT
# The Python package. It is built where Python's headers are; WITH_PYTHON= leaves it out.

# In a cross build with no sysroot, pkg-config may answer for this machine.
asks_the_host = $(and $(CROSS_COMPILE),$(if $(SYSROOT)$(PKG_CONFIG_SYSROOT_DIR),,yes))
WITH_PYTHON ?= $(if $(asks_the_host),,$(shell $(PKG_CONFIG) --exists 'python3 >= 3.10' && echo yes))
PYTHON_CFLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags python3))
PYTHON_SOURCES := $(wildcard lib/python/*/*.py lib/python/*/*.pyi)
PYTHON_OBJECTS := $(call objects,$(wildcard lib/python/*.c))
PYTHON_FILES := $(PYTHON_SOURCES:lib/%=$(B)/lib/weft/%) $(B)/lib/weft/python/weft/_native.abi3.so

TIDY_CFLAGS += $(PYTHON_CFLAGS)

$(PYTHON_OBJECTS): $(wildcard lib/include/weft/*.h)
$(PYTHON_OBJECTS): ALL_CFLAGS += $(PYTHON_CFLAGS) -fPIC -fvisibility=hidden

$(B)/lib/weft/python/weft/_native.abi3.so: $(PYTHON_OBJECTS) $(B)/lib/libweft.so
	@mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -shared -pthread -o $@ $(PYTHON_OBJECTS) -L$(B)/lib -lweft \
		-Wl,-rpath,'$$ORIGIN/../../lttng/lib'

$(PYTHON_SOURCES:lib/%=$(B)/lib/weft/%): $(B)/lib/weft/%: lib/%
	install -D -m 644 $< $@

ifneq ($(WITH_PYTHON),)
all: $(PYTHON_FILES)
install: install-python

.PHONY: install-python
install-python: all
	for file in $(PYTHON_FILES:$(B)/%=%); do \
		install -D -m 644 $(B)/$$file '$(DESTDIR)$(PREFIX)'/$$file || exit; \
	done
endif

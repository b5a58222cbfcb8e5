# SPDX-License-Identifier: MIT

CAMPAIGN := $(B)/tests/system/programs/campaign.d
campaign_objects = $(call objects,$(1:%=tests/system/programs/campaign/%.c))

$(CAMPAIGN)/campaign: $(call campaign_objects,main writers faults upkeep findings verdict leaks)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(call libs,jansson)

# Other users run it, who may be unable to reach the shared library.
$(CAMPAIGN)/writer: $(call campaign_objects,writer) $(B)/lib/libweft.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^

$(call campaign_objects,tripwire): ALL_CFLAGS += -fPIC
$(CAMPAIGN)/tripwire.so: $(call campaign_objects,tripwire)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $^

system-programs: $(addprefix $(CAMPAIGN)/,campaign writer tripwire.so)

.PHONY: campaign soak

campaign: vm-programs ## run 2,000 rounds of random faults here, and 100 in a guest; it takes root
	@WEFT_BUILD='$(abspath $(B))' WEFT_ROUNDS=$${WEFT_ROUNDS:-2000} \
		WEFT_GUEST_ROUNDS=$${WEFT_GUEST_ROUNDS:-100} tests/run tests/system/daemon/campaign.bats tests/vm/campaign.bats

soak: system-programs ## rotate for ten minutes at 30 MB/s, while programs come and go
	@WEFT_BUILD='$(abspath $(B))' WEFT_SOAK_SECONDS=$${WEFT_SOAK_SECONDS:-600} tests/run tests/system/daemon/soak.bats

# SPDX-License-Identifier: MIT

CAMPAIGN := $(B)/tests/system/programs/campaign.d
campaign_objects = $(call objects,$(1:%=tests/system/programs/campaign/%.c))

$(CAMPAIGN)/campaign: $(call campaign_objects,main faults verdict)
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

campaign: system-programs ## run 1,000 rounds of random faults; it takes root
	@WEFT_BUILD='$(abspath $(B))' WEFT_ROUNDS=$${WEFT_ROUNDS:-1000} tests/run tests/system/daemon/campaign.bats

soak: system-programs ## rotate for ten minutes at 30 MB/s, while programs come and go
	@WEFT_BUILD='$(abspath $(B))' WEFT_SOAK_SECONDS=$${WEFT_SOAK_SECONDS:-600} tests/run tests/system/daemon/soak.bats

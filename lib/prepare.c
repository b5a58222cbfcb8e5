// SPDX-License-Identifier: MIT
/* Does ahead of time what a first event would do. */
#include "prepare.h"

#include <pthread.h>

#include <weft/weft.h>

#include "attach.h"
#include "binaries.h"
#include "map.h"

/*
 * The kernel adds 0 to a word of each page. A write, since a page that was only read faults again
 * on ARM; and the kernel's, since the channel may be freed and unmapped at any time.
 */
static void pages_touch(const struct weft_map *map, const void *start, size_t size_bytes)
{
	uint32_t nobody = 0;

	for (size_t at = 0; at < size_bytes && weft_map_is_live(map); at += MIN_PAGE_BYTES)
		syscall(SYS_futex, &nobody, FUTEX_WAKE_OP | FUTEX_PRIVATE_FLAG, 0, 0UL,
			(const char *)start + at, FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0));
}

static COLD void map_prefault(const struct weft_map *map)
{
	const struct weft_channel *channel = &map->channel;
	const uint8_t *ring = map->data;

	pages_touch(map, map->state, 1);
	pages_touch(map, map->controls, channel->control_bytes);
	for (uint32_t cpu = 0; cpu < channel->nr_cpus; cpu++, ring += channel->ring_bytes) {
		if (!READ_ONCE(map->controls[cpu].absent))
			pages_touch(map, ring, channel->ring_bytes);
	}
	pages_touch(map, ring,
		    (size_t)channel->nr_spares * channel->spare_bytes + channel->catalog_bytes);
}

static COLD NOINLINE void slot_prepare(unsigned int slot, const struct weft_firing *firing)
{
	uint32_t *prefaulted = &weft_process.unforked->prefaulted[slot];
	struct weft_staged_contexts staged;
	struct weft_map map;
	enum weft_map_result result = weft_map_get(slot, &map);

	if (result == WEFT_MAP_PRIVATE)
		weft_map_drop(&map);
	if (result != WEFT_MAP_SHARED)
		return;
	/* Once for each process: fork() gives a child the mappings with none of their pages. */
	if (map.channel.flags & WEFT_CHANNEL_PREFAULT && READ_ONCE(*prefaulted) != map.generation) {
		map_prefault(&map);
		WRITE_ONCE(*prefaulted, map.generation);
	}
	weft_contexts_stage(slot, &map.channel, firing, &staged);
}

void weft_prepare_thread(void)
{
	const struct weft_firing firing = {
		.subject.context = weft_thread_context,
		.ip = __builtin_return_address(0),
		.frame = __builtin_frame_address(0),
	};
	int saved_errno = errno;

	if (weft_attach()) {
		if (!weft_identity_is_fresh())
			weft_identity_refresh();
		for (unsigned int slot = 0; slot < WEFT_NR_SLOTS; slot++)
			slot_prepare(slot, &firing);
		weft_binaries_dump_once();
		/* The first reading faults in the vDSO's pages. */
		weft_now_ns();
	}
	errno = saved_errno;
}

COLD void weft_renew_identity(uintptr_t thread)
{
	/* Each thread's static variables lie at the same distance from its pthread_t. */
	uintptr_t distance = thread - (uintptr_t)pthread_self();
	int saved_errno = errno;

	if (distance)
		exchange((uint32_t *)((uintptr_t)&weft_thread.epoch + distance), WEFT_EPOCH_LENT);
	else if (weft_attach() && !weft_identity_is_fresh())
		weft_identity_refresh();
	errno = saved_errno;
}

COLD void weft_prepare_vfork(void)
{
	weft_renew_identity((uintptr_t)pthread_self());
	WRITE_ONCE(weft_thread.epoch, WEFT_EPOCH_LENT);
}

void weft_prepare_at_start(void)
{
	static bool done;

	if (READ_ONCE(done) || exchange(&done, true))
		return;
	for (unsigned int slot = 0; slot < WEFT_NR_SLOTS; slot++) {
		const struct weft_channel *channel = weft_view_channel(&weft_view, slot);

		if (load_acquire(&channel->generation) & 1 &&
		    READ_ONCE(channel->flags) & WEFT_CHANNEL_PREFAULT) {
			weft_prepare_thread();
			return;
		}
	}
}

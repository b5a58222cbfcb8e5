// SPDX-License-Identifier: MIT
#include "tools/recover/image.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#define VERSION_BITS (0xffULL << 56)

/* Real extents do not overlap, but an old line may bring back the entry of one that was freed. */
#define MAX_COVERINGS 3

void image_read(struct image *image, void *to, uint64_t offset, size_t size_bytes)
{
	size_t wanted =
		offset < image->size_bytes ? MIN(size_bytes, image->size_bytes - offset) : 0;
	size_t done = 0;

	if (image->mapping && wanted) {
		memcpy(to, image->mapping + offset, wanted);
		done = wanted;
	}
	while (done < wanted) {
		ssize_t count = TEMP_FAILURE_RETRY(
			pread(image->fd, (char *)to + done, wanted - done, (off_t)(offset + done)));

		if (count <= 0) {
			image->read_errno = count ? errno : EIO;
			break;
		}
		done += (size_t)count;
	}
	memset((char *)to + done, 0, size_bytes - done);
}

void *image_copy(struct image *image, uint64_t offset, size_t size_bytes)
{
	uint8_t *bytes = must(malloc(size_bytes + sizeof(uint64_t)));

	image_read(image, bytes, offset, size_bytes);
	memset(bytes + size_bytes, 0, sizeof(uint64_t));
	return bytes;
}

bool bytes_are_zero(const void *bytes, size_t size_bytes)
{
	const uint8_t *first = bytes;

	return !size_bytes || (!*first && !memcmp(first, first + 1, size_bytes - 1));
}

bool copy_is_whole(const void *copy, size_t size_bytes, uint64_t seed)
{
	return ((const __u64 *)copy)[1] == weft_region_sum(seed, copy, size_bytes);
}

const void *copies_choose(const void *first, size_t step_bytes, size_t size_bytes, uint64_t seed)
{
	const __u64 *a = first, *b = (const void *)((const char *)first + step_bytes);

	if (!copy_is_whole(a, size_bytes, seed))
		return copy_is_whole(b, size_bytes, seed) ? b : NULL;
	return *b > *a && copy_is_whole(b, size_bytes, seed) ? b : a;
}

static bool entry_is_whole(const struct weft_region_entry *entry, unsigned int index)
{
	return entry->magic == WEFT_REGION_MAGIC && entry->recording &&
	       copy_is_whole(entry, sizeof(*entry), index);
}

static void entry_add(struct image *image, const struct weft_region_entry *entry,
		      uint64_t *room_bytes)
{
	if (entry->size_bytes > *room_bytes || entry->offset > INT64_MAX / 2) {
		image->damaged[image->nr_damaged++] = entry->recording;
		image->is_short |= entry->size_bytes > image->size_bytes;
		return;
	}
	*room_bytes -= entry->size_bytes;
	image->is_short |= entry->offset + entry->size_bytes > image->size_bytes;
	image->entries[image->nr_entries++] = *entry;
}

static int entry_compare(const void *left, const void *right)
{
	const struct weft_region_entry *a = left, *b = right;

	if (a->recording != b->recording)
		return a->recording < b->recording ? -1 : 1;
	return (a->serial > b->serial) - (a->serial < b->serial);
}

static void place_judge(struct image *image, const struct weft_region_entry *a,
			const struct weft_region_entry *b, unsigned int index)
{
	if (entry_is_whole(a, index) || entry_is_whole(b, index))
		return;
	image->damaged[image->nr_damaged++] = a->recording;
	image->damaged[image->nr_damaged++] = b->recording;
	image->has_other_version |= a->magic == b->magic && a->magic != WEFT_REGION_MAGIC &&
				    !((a->magic ^ WEFT_REGION_MAGIC) & ~VERSION_BITS);
}

/* The entries on which both copies agree are the first to get room. */
void image_read_directory(struct image *image)
{
	AUTO_FREE struct weft_region_entry *all =
		image_copy(image, 0, WEFT_REGION_COPIES * WEFT_DIRECTORY_BYTES);
	uint64_t room_bytes = MAX_COVERINGS * image->size_bytes;
	bool agrees[WEFT_REGION_ENTRIES];

	for (unsigned int i = 0; i < WEFT_REGION_ENTRIES; i++) {
		agrees[i] = !memcmp(&all[i], &all[WEFT_REGION_ENTRIES + i], sizeof(*all));
		place_judge(image, &all[i], &all[WEFT_REGION_ENTRIES + i], i);
		if (agrees[i] && entry_is_whole(&all[i], i))
			entry_add(image, &all[i], &room_bytes);
	}
	for (unsigned int i = 0; i < MAX_ENTRIES; i++) {
		if (!agrees[i % WEFT_REGION_ENTRIES] &&
		    entry_is_whole(&all[i], i % WEFT_REGION_ENTRIES))
			entry_add(image, &all[i], &room_bytes);
	}
	qsort(image->entries, image->nr_entries, sizeof(*all), entry_compare);
}

bool image_lacks_entry(const struct image *image, uint64_t recording)
{
	for (unsigned int i = 0; i < image->nr_damaged; i++) {
		if (image->damaged[i] == recording)
			return true;
	}
	return false;
}

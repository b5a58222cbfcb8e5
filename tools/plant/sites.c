// SPDX-License-Identifier: MIT
/*
 * The sites at one address share a uprobe, which fetches the values of them all. Its record has its
 * number, then a word for each fetch, then the words of each string. Uprobes with equally many
 * strings are one group.
 */
#include "tools/plant/sites.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "tools/plant/group.h"
#include "tools/plant/leases.h"
#include "tools/plant/text.h"

#define MAX_TEXTS 17

struct kept_site {
	struct site site;
	uint64_t offset, semaphore_offset;
	size_t order;
	struct fetch fetches[];
};

struct uprobe {
	struct kept_site **sites;
	size_t nr_sites;
	unsigned int nr_words, nr_texts;
};

struct tapped_group {
	struct group group;
	struct uprobe *uprobes;
	size_t nr_uprobes;
	unsigned int nr_words, nr_texts;
};

static struct {
	struct kept_site **items;
	size_t count;
} pending;

int site_add(const struct site *site, struct error *error)
{
	size_t fetches_bytes = site->nr_fetches * sizeof(struct fetch);
	uint64_t offset, semaphore_offset = 0;
	struct kept_site *kept;

	if (site->image->fd < 0 || !image_offset_of(site->image, site->address, &offset) ||
	    (site->semaphore && !image_offset_of(site->image, site->semaphore, &semaphore_offset)))
		return fail(error, "the probe at %#" PRIx64 " lies outside the file \"%s\".",
			    site->address, site->image->path);
	lease_take(site->image);
	kept = must(malloc(sizeof(*kept) + fetches_bytes));
	*kept = (struct kept_site){ *site, offset, semaphore_offset, .order = pending.count };
	if (fetches_bytes)
		memcpy(kept->fetches, site->fetches, fetches_bytes);
	kept->site.fetches = kept->fetches;
	if (pending.count % 64 == 0)
		pending.items = must(reallocarray(pending.items, pending.count + 64, sizeof(kept)));
	pending.items[pending.count++] = kept;
	return 0;
}

static void hit_take(void *arg, const struct hit *hit)
{
	const struct tapped_group *tapped = arg;
	const char *word = (const char *)hit->raw + tapped->group.values_offset;
	const char *text = word + (1 + tapped->nr_words) * sizeof(uint64_t);
	unsigned int text_words = text_nr_words(tapped->nr_texts);
	size_t text_bytes = text_words * sizeof(uint64_t);
	const struct uprobe *uprobe;
	uint64_t number;

	if (text + tapped->nr_texts * text_bytes > (const char *)hit->raw + hit->raw_bytes)
		return;
	memcpy(&number, word, sizeof(number));
	if (number >= tapped->nr_uprobes)
		return;
	uprobe = &tapped->uprobes[number];
	for (size_t i = 0; i < uprobe->nr_sites; i++) {
		const struct site *site = &uprobe->sites[i]->site;
		char texts[MAX_TEXTS][MAX_TEXT_BYTES], (*room)[MAX_TEXT_BYTES] = texts;
		struct fetched values[MAX_SITE_FETCHES];

		for (unsigned int j = 0; j < site->nr_fetches; j++) {
			memcpy(&values[j].word, word += sizeof(uint64_t), sizeof(uint64_t));
			values[j].text = "";
			if (!site->fetches[j].is_text)
				continue;
			values[j].text =
				text_decode(hit->task, values[j].word, text, text_words, *room++);
			text += text_bytes;
		}
		site->hit(site->arg, hit, values);
	}
}

static void fetches_spell(FILE *out, const struct uprobe *uprobe, bool as_texts)
{
	unsigned int count = 0;

	for (size_t i = 0; i < uprobe->nr_sites; i++) {
		const struct site *site = &uprobe->sites[i]->site;

		for (unsigned int j = 0; j < site->nr_fetches; j++) {
			if (!as_texts)
				fprintf(out, " w%u=%s:x64", count++, site->fetches[j].place);
			else if (site->fetches[j].is_text)
				fprintf(out, " t%u=-8(%s):x64[%u]", count++, site->fetches[j].place,
					text_nr_words(uprobe->nr_texts));
		}
	}
}

/* A descriptor names the binary, whose path may have spaces, or be another's now. */
static char *uprobe_spell(const struct tapped_group *tapped, size_t number)
{
	const struct uprobe *uprobe = &tapped->uprobes[number];
	uint64_t semaphore_offset = 0;
	char *text = NULL;
	size_t size_bytes;
	FILE *out = must(open_memstream(&text, &size_bytes));

	for (size_t i = 0; i < uprobe->nr_sites; i++)
		semaphore_offset = MAX(semaphore_offset, uprobe->sites[i]->semaphore_offset);
	fprintf(out, "/proc/self/fd/%d:%#" PRIx64 "(%#" PRIx64 ") n=\\%zu:x64",
		uprobe->sites[0]->site.image->fd, uprobe->sites[0]->offset, semaphore_offset,
		number);
	fetches_spell(out, uprobe, false);
	for (unsigned int i = uprobe->nr_words; i < tapped->nr_words; i++)
		fprintf(out, " w%u=\\0:x64", i);
	fetches_spell(out, uprobe, true);
	fclose(out);
	return must(text);
}

static int group_plant(struct tapped_group *tapped, struct error *error)
{
	AUTO_FREE char **probes = must(calloc(tapped->nr_uprobes, sizeof(*probes)));
	int err;

	for (size_t i = 0; i < tapped->nr_uprobes; i++)
		probes[i] = uprobe_spell(tapped, i);
	err = group_define(probes, tapped->nr_uprobes, &tapped->group, error);
	for (size_t i = 0; i < tapped->nr_uprobes; i++)
		free(probes[i]);
	return err ? err : tap_add(tapped->group.id, tapped, error);
}

static int site_compare(const void *left, const void *right)
{
	const struct kept_site *a = *(void *const *)left, *b = *(void *const *)right;

	if (a->site.image != b->site.image)
		return a->site.image->fd - b->site.image->fd;
	if (a->offset != b->offset)
		return a->offset < b->offset ? -1 : 1;
	return a->order < b->order ? -1 : 1;
}

/* Takes the sites at the first one's address. */
static struct uprobe uprobe_gather(struct kept_site **sites, size_t count)
{
	struct uprobe uprobe = { .sites = sites };

	for (; uprobe.nr_sites < count; uprobe.nr_sites++) {
		const struct kept_site *kept = sites[uprobe.nr_sites];

		if (kept->site.image != sites[0]->site.image || kept->offset != sites[0]->offset)
			break;
		uprobe.nr_words += kept->site.nr_fetches;
		for (unsigned int i = 0; i < kept->site.nr_fetches; i++)
			uprobe.nr_texts += kept->fetches[i].is_text;
	}
	return uprobe;
}

/* Sites and groups last until the command ends. */
int sites_plant(struct error *error)
{
	static const struct tap_listener listener = { .hit = hit_take };
	static bool listens;
	struct tapped_group *by_texts[MAX_TEXTS + 1] = { 0 };
	struct kept_site **sites = pending.items;
	size_t count = pending.count;

	if (!count)
		return 0;
	if (!listens)
		tap_listen(&listener);
	listens = true;
	pending.items = NULL;
	pending.count = 0;
	qsort(sites, count, sizeof(*sites), site_compare);
	for (size_t i = 0; i < count;) {
		struct uprobe uprobe = uprobe_gather(sites + i, count - i);
		struct tapped_group *tapped;

		if (uprobe.nr_words > MAX_SITE_FETCHES || uprobe.nr_texts > MAX_TEXTS)
			return fail(
				error,
				"the probes at %#" PRIx64
				" in \"%s\" fetch more than %d values or %d strings.\nAsk for fewer.",
				sites[i]->site.address, sites[i]->site.image->path,
				MAX_SITE_FETCHES, MAX_TEXTS);
		if (!by_texts[uprobe.nr_texts])
			by_texts[uprobe.nr_texts] = NEW(struct tapped_group);
		tapped = by_texts[uprobe.nr_texts];
		tapped->nr_texts = uprobe.nr_texts;
		tapped->nr_words = MAX(tapped->nr_words, uprobe.nr_words);
		tapped->uprobes =
			must(reallocarray(tapped->uprobes, tapped->nr_uprobes + 1, sizeof(uprobe)));
		tapped->uprobes[tapped->nr_uprobes++] = uprobe;
		i += uprobe.nr_sites;
		if (tapped->nr_uprobes < group_max_probes())
			continue;
		by_texts[uprobe.nr_texts] = NULL;
		if (group_plant(tapped, error))
			return -1;
	}
	for (size_t i = 0; i <= MAX_TEXTS; i++) {
		if (by_texts[i] && group_plant(by_texts[i], error))
			return -1;
	}
	return 0;
}

void sites_remove(void)
{
	leases_release();
	groups_remove();
}

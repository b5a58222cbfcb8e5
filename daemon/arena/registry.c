// SPDX-License-Identifier: MIT
#include "daemon/arena/registry.h"

#include <sys/param.h>
#include <urcu/urcu-memb.h>

#include <urcu/rculfhash.h>

#include "lib/shared/registry.h"
#include "daemon/base/util.h"

struct registry {
	struct weft_view *view;
	struct cds_lfht *table;
	uint32_t copied_bytes;
};

/* A copy stays in the table as long as the registry, so it may be used after the read lock ends. */
struct copy {
	struct cds_lfht_node node;
	uint32_t id;
	struct description *description; /* NULL for a gate, or for a damaged entry */
};

void registry_thread_enter(void)
{
	urcu_memb_register_thread();
}

void registry_thread_leave(void)
{
	urcu_memb_unregister_thread();
}

struct registry *registry_create(struct weft_view *view)
{
	struct registry *registry = NEW(struct registry);

	registry->view = view;
	/*
	 * The table has a fixed size, because resizing would need a thread, and ids are few and
	 * bounded.
	 */
	registry->table = must(cds_lfht_new_flavor(4096, 4096, 4096, 0, &urcu_memb_flavor, NULL));
	return registry;
}

void registry_destroy(struct registry *registry)
{
	struct cds_lfht_node *node;
	struct cds_lfht_iter iter;

	/* No other thread is left, so a node needs no grace period once it is unlinked. */
	urcu_memb_read_lock();
	cds_lfht_for_each(registry->table, &iter, node) {
		struct copy *copy = caa_container_of(node, struct copy, node);

		cds_lfht_del(registry->table, node);
		description_free(copy->description);
		free(copy);
	}
	urcu_memb_read_unlock();
	cds_lfht_destroy(registry->table, NULL);
	free(registry);
}

static unsigned long id_hash(uint32_t id)
{
	return id * 0x9e3779b1U >> 8;
}

static int id_matches(struct cds_lfht_node *node, const void *id)
{
	return caa_container_of(node, struct copy, node)->id == *(const uint32_t *)id;
}

static struct cds_lfht_node *copy_add(struct registry *registry, uint32_t id)
{
	struct description *description;
	struct cds_lfht_node *node;
	struct weft_entry *entry;
	uint32_t size_bytes;
	struct copy *copy;

	entry = weft_registry_entry(registry->view, id * WEFT_ENTRY_ALIGN, &size_bytes);
	/*
	 * Honest entries do not overlap, so their total fits in the registry. The same limit keeps
	 * forged entries from using more of the daemon's memory.
	 */
	if (!entry || READ_ONCE(registry->copied_bytes) > WEFT_REGISTRY_BYTES)
		return NULL;
	description = description_parse(entry + 1, size_bytes);

	copy = NEW(struct copy);
	copy->id = id;
	copy->description = description;
	node = cds_lfht_add_unique(registry->table, id_hash(id), id_matches, &id, &copy->node);
	if (node == &copy->node) {
		add_relaxed(&registry->copied_bytes, sizeof(*entry) + size_bytes);
	} else {
		description_free(description);
		free(copy);
	}
	return node;
}

const struct description *registry_find(struct registry *registry, uint32_t id)
{
	struct cds_lfht_node *node;
	struct cds_lfht_iter iter;

	urcu_memb_read_lock();
	cds_lfht_lookup(registry->table, id_hash(id), id_matches, &id, &iter);
	node = cds_lfht_iter_get_node(&iter);
	if (!node)
		node = copy_add(registry, id);
	urcu_memb_read_unlock();
	return node ? caa_container_of(node, struct copy, node)->description : NULL;
}

struct walk {
	struct registry *registry;
	registry_visit_fn *visit;
	void *arg;
	uint8_t *seen; /* a bit for each id, since scribbled chains may meet or loop */
};

static void walk_step(uint32_t offset, void *arg)
{
	const struct walk *walk = arg;
	const struct description *description;
	struct weft_entry *entry;
	uint32_t size_bytes;

	if (isset(walk->seen, offset / WEFT_ENTRY_ALIGN))
		return;
	setbit(walk->seen, offset / WEFT_ENTRY_ALIGN);
	description = registry_find(walk->registry, offset / WEFT_ENTRY_ALIGN);
	entry = weft_registry_entry(walk->registry->view, offset, &size_bytes);
	if (description && entry)
		walk->visit(entry, description, walk->arg);
}

void registry_for_each(struct registry *registry, registry_visit_fn *visit, void *arg)
{
	AUTO_FREE uint8_t *seen = zeros_alloc(WEFT_REGISTRY_BYTES / WEFT_ENTRY_ALIGN / 8);

	weft_registry_walk(registry->view, walk_step, &(struct walk){ registry, visit, arg, seen });
}

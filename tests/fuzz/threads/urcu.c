// SPDX-License-Identifier: MIT
/*
 * liburcu is not instrumented, so ThreadSanitizer cannot see that its hash table publishes a node.
 * The linker puts these functions around liburcu's, and they state that one ordering: what a thread
 * wrote before it added a node is visible to a thread that finds that node.
 */
#include <sanitizer/tsan_interface.h>
#include <urcu/urcu-memb.h>

#include <urcu/rculfhash.h>

#define DECLARE_WRAPPER(name) __typeof__(name) __real_##name, __wrap_##name

DECLARE_WRAPPER(cds_lfht_add_unique);
DECLARE_WRAPPER(cds_lfht_lookup);

struct search {
	cds_lfht_match_fct match;
	const void *key;
};

/* The table offers each node to this function before it returns that node. */
static int node_acquire_and_match(struct cds_lfht_node *node, const void *arg)
{
	const struct search *search = arg;

	__tsan_acquire(node);
	return search->match(node, search->key);
}

struct cds_lfht_node *__wrap_cds_lfht_add_unique(struct cds_lfht *table, unsigned long hash,
						 cds_lfht_match_fct match, const void *key,
						 struct cds_lfht_node *node)
{
	struct search search = { match, key };

	__tsan_release(node);
	return __real_cds_lfht_add_unique(table, hash, node_acquire_and_match, &search, node);
}

void __wrap_cds_lfht_lookup(struct cds_lfht *table, unsigned long hash, cds_lfht_match_fct match,
			    const void *key, struct cds_lfht_iter *iter)
{
	struct search search = { match, key };

	__real_cds_lfht_lookup(table, hash, node_acquire_and_match, &search, iter);
}

// SPDX-License-Identifier: MIT
#include "daemon/session/past-lives.h"

/* Each user has a store, so that nobody's threads can push out those of another. */
#define MAX_LIVES_PER_USER 4096
#define MAX_USERS 256

struct store {
	struct store *next;
	uint32_t uid;
	size_t count;
	struct life *lives;
};

static struct store *stores;

/* Drops a quarter: those that ended the longest ago, as a multiple of their length. */
static void store_thin(struct store *store)
{
	uint64_t now_ns = 0;

	for (size_t i = 0; i < store->count; i++) {
		if (store->lives[i].last_ns > now_ns)
			now_ns = store->lives[i].last_ns;
	}
	for (uint64_t most = UINT32_MAX; store->count > MAX_LIVES_PER_USER * 3 / 4; most /= 2) {
		size_t kept = 0, nr_to_drop = store->count - MAX_LIVES_PER_USER * 3 / 4;

		for (size_t i = 0; i < store->count; i++) {
			const struct life *life = &store->lives[i];
			uint64_t age_ns = now_ns - life->last_ns + NS_PER_S;

			if (nr_to_drop &&
			    256 * age_ns / (life->last_ns - life->first_ns + 1) >= most)
				nr_to_drop--;
			else
				store->lives[kept++] = *life;
		}
		store->count = kept;
	}
}

void past_lives_add(const struct life *life)
{
	struct store **link = &stores, *store;

	for (int count = 1; *link && (*link)->uid != life->uid; link = &(*link)->next) {
		if (count++ == MAX_USERS)
			return;
	}
	if (!*link) {
		*link = NEW(struct store);
		(*link)->uid = life->uid;
	}
	store = *link;
	if (store->count == MAX_LIVES_PER_USER)
		store_thin(store);
	if (store->count % 64 == 0)
		store->lives = must(reallocarray(store->lives, store->count + 64, sizeof(*life)));
	store->lives[store->count++] = *life;
}

void past_lives_for_each(life_visit_fn *visit, void *arg)
{
	for (const struct store *store = stores; store; store = store->next) {
		for (size_t i = 0; i < store->count; i++)
			visit(&store->lives[i], arg);
	}
}

void past_lives_forget(void)
{
	for (struct store *store; (store = stores); free(store)) {
		stores = store->next;
		free(store->lives);
	}
}

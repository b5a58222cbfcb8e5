// SPDX-License-Identifier: MIT
#include "daemon/session/current.h"

#include <string.h>

/* Beyond this, the choice that was made longest ago is forgotten. */
#define MAX_CHOICES 1024

struct choice {
	struct cds_list_head link;
	uid_t uid;
	char *home;
	struct session *session;
};

static CDS_LIST_HEAD(choices);
static unsigned int nr_choices;

static struct choice *choice_find(uid_t uid, const char *home)
{
	struct choice *choice;

	cds_list_for_each_entry(choice, &choices, link) {
		if (choice->uid == uid && !strncmp(choice->home, home ? home : "", PATH_MAX))
			return choice;
	}
	return NULL;
}

static void choice_free(struct choice *choice)
{
	cds_list_del(&choice->link);
	nr_choices--;
	free(choice->home);
	free(choice);
}

struct session *current_get(uid_t uid, const char *home)
{
	const struct choice *choice = choice_find(uid, home);

	return choice ? choice->session : NULL;
}

void current_set(uid_t uid, const char *home, struct session *session)
{
	struct choice *choice = choice_find(uid, home);

	if (choice || nr_choices == MAX_CHOICES)
		choice_free(choice ? choice : cds_list_first_entry(&choices, struct choice, link));
	choice = NEW(struct choice);
	choice->uid = uid;
	choice->home = must(strndup(home ? home : "", PATH_MAX));
	choice->session = session;
	cds_list_add_tail(&choice->link, &choices);
	nr_choices++;
}

json_t *current_choices(const struct session *session)
{
	const struct choice *choice;
	json_t *list = json_array();

	cds_list_for_each_entry(choice, &choices, link) {
		if (choice->session == session)
			json_array_append_new(list,
					      json_pack("{sI so}", "uid", (json_int_t)choice->uid,
							"home", wire_text(choice->home)));
	}
	return list;
}

void current_restore(struct session *session, const json_t *list)
{
	json_t *item;
	size_t i;

	json_for_each(list, i, item) {
		AUTO_FREE char *home = wire_bytes(json_object_get(item, "home"));

		current_set((uid_t)json_count(item, "uid"), home, session);
	}
}

void current_replace(const struct session *session, struct session *successor)
{
	struct choice *choice, *next;

	cds_list_for_each_entry_safe(choice, next, &choices, link) {
		if (choice->session == session && successor)
			choice->session = successor;
		else if (choice->session == session)
			choice_free(choice);
	}
}

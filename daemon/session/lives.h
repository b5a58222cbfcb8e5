/* SPDX-License-Identifier: MIT */
/*
 * Writes the file of lives: when a session was paused, and which threads of its programs still ran
 * at the end. A recording is whole without that file, so nothing here fails.
 */
#ifndef WEFTD_SESSION_LIVES_H
#define WEFTD_SESSION_LIVES_H

#include "daemon/session/session.h"

/* Begins or ends a pause now, unless it has begun or ended already. */
void lives_set_paused(struct session *session, bool paused);

/*
 * Notes that the session has just ceased to record some events. An end may go missing from here on,
 * so this counts as a pause of no length.
 */
void lives_note_narrowing(struct session *session);

/* Notes that the session has just begun to record more. A span may lack its beginning until here.
 */
void lives_note_widening(struct session *session);

/* Forgets the threads, and the pauses that have ended. */
void lives_forget(struct session *session);

/* If the session is recording, has a worker look for the threads that run now. */
void lives_survey(struct session *session);

/*
 * It waits. Returns the file's text, for traces whose events end at @until_ns and whose clock has
 * that offset. A survey that is under way gets a short time to end. The caller frees the text.
 */
char *lives_text(struct session *session, int64_t epoch_offset_ns, uint64_t until_ns);

/* It waits. Writes that text in @output. */
void lives_write(struct session *session, struct output *output, int64_t epoch_offset_ns,
		 uint64_t until_ns);

/*
 * It waits. The same for the session's own folder, if it has one. While the session records, that
 * has the file only if there has been a pause.
 */
void lives_store(struct session *session);

#endif

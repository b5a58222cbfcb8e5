/* SPDX-License-Identifier: MIT */
/* The names by which commands and daemons find what a recording has left. */
#ifndef WEFTD_BASE_RECORDING_FILES_H
#define WEFTD_BASE_RECORDING_FILES_H

#include "lib/shared/instance.h"

#define RECORDING_SESSION "record"

/* In a recording's folder: the observer's trace, and copies of binaries that are out of reach. */
#define OBSERVED_TRACE "observed"
#define KEPT_BINARIES ".binaries"

/* A copy is named by its build id, or else so, from its fingerprint. Its debug file has a suffix.
 */
#define KEPT_UNNAMED_FORMAT "loaded-%016" PRIx64
#define KEPT_DEBUG_SUFFIX ".debug"

/* A recording's private folder has this name, from the uid, and then random letters. */
#define RECORDING_FOLDER_FORMAT WEFT_PRIVATE_PREFIX "%u-"

/* Its daemon listens on this beacon, for a "weft record -p" whose target is in the recording. */
#define RECORDING_BEACON_GUESTS 0xfffffffdU

/* Its state folder. A lasting daemon that the recorded command starts has another. */
#define RECORDING_STATE_FORMAT "%s/" WEFT_RECORDING_STATE

/*
 * An empty file in the trace's folder, from that folder and the name of the private folder. It
 * shows that the trace's folder has not been replaced, and goes when the trace is finished.
 */
#define RECORDING_MARK_FORMAT "%s/.%s"

/*
 * An empty file in the folder of any session while that records, on which the daemon has a lock. If
 * the file is there with no lock, the trace lacks its end.
 */
#define UNFINISHED_MARK ".unfinished"

#endif

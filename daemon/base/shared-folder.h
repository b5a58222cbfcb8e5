/* SPDX-License-Identifier: MIT */
/*
 * A shared folder lies in the run folder, and holds the arenas of a container. The instance's
 * daemons serve it too, and keep no socket and no state there.
 */
#ifndef WEFTD_BASE_SHARED_FOLDER_H
#define WEFTD_BASE_SHARED_FOLDER_H

#define SHARED_FOLDER_PREFIX "weft-shared-"

/* A file in the folder. It keeps a daemon in the container from starting to serve the folder too.
 */
#define SHARED_FOLDER_MARK "weft.shared"

#endif

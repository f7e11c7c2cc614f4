/* What replacing a file takes on POSIX systems. On Windows, none of it has an effect. */
#ifndef VKMOE_UTIL_REPLACING_H
#define VKMOE_UTIL_REPLACING_H

#include "util/platform.h"

/* Where a path's symbolic links end, whether a file is there or not. To be freed. */
char *vkmoe_replacing_follow(const char *path);

/* As vkmoe_platform_create, with the permissions of the file `old`, if there is one, and as far as
 * allowed, its owner and group. */
FILE *vkmoe_replacing_create(const char *path, const char *old);

/* Calls `work` while the signals that ask a process to stop wait in the calling thread. */
void vkmoe_replacing_hold_signals(void (*work)(void *user), void *user);

/* Whether one of them is waiting. */
bool vkmoe_replacing_is_interrupted(void);

#endif

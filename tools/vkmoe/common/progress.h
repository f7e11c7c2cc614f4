/* Progress on standard error, shown only once work has taken a while. A terminal gets one line
 * that rewrites itself, and a log a whole line now and then. */
#ifndef VKMOE_PROGRAM_PROGRESS_H
#define VKMOE_PROGRAM_PROGRESS_H

#include <stdint.h>

/* Counted from an arbitrary moment. */
double seconds_now(void);

/* Says what the program is doing now, in printable text. */
void progress_show(const char *activity);

/* A vkmoe_layer_params callback, whose `activity` is text. */
void progress_show_bytes(void *activity, uint64_t done_bytes, uint64_t total_bytes);

/* Takes the line off a terminal, so that other text can follow. */
void progress_clear(void);

#endif

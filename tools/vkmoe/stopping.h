/* Stopping for a signal, with no output left half done. */
#ifndef VKMOE_PROGRAM_STOPPING_H
#define VKMOE_PROGRAM_STOPPING_H

#include <json.h>
#include <stdbool.h>

/* To be called first, on the thread that writes the files. */
void stopping_prepare(void);

/* For long work that cleans up after itself. Until stopping_resume, a signal only makes
 * stopping_is_due true. */
void stopping_defer(void);

bool stopping_is_due(void);

/* Ends the program if that is due. */
void stopping_resume(void);

/* For a document that grows, with the key `interrupted`. From the first call, a signal prints it as
 * it was at the latest, before it ends the program. The second prints it for good. */
void stopping_keep_json(json_object *document);
void stopping_print_json(json_object *document);

#endif

/* Stopping for a signal, with no output left half done. */
#pragma once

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

/* For a document whose last list has just gained an object. From now on a signal prints it, with
 * `interrupted` set, before it ends the program. With `early`, all but its last lines are printed
 * at once: mpirun passes on little of what a rank prints while it is being stopped. */
void stopping_keep_json(json_object *document, bool early);

/* Prints what is left of it. */
void stopping_print_json(json_object *document);

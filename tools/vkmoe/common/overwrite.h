/* Keeps a slip in the name of an output from destroying the input or a model, or wasting a run. */
#pragma once

/* Fails if `output` exists and must not be replaced, or cannot be created. Each may be NULL.
 * Returns an exit code. */
int overwrite_check(const char *output, const char *input, const char *bias);

/* The same for --logits. */
int overwrite_check_logits(const char *output, const char *input);

/* Keeps a slip in --output from destroying the input or a model. */
#pragma once

/* Fails if `output` exists and must not be replaced. Each may be NULL. Returns an exit code. */
int overwrite_check(const char *output, const char *input, const char *bias);

/* The checks of single parts, for callers that take a layer piece by piece. */
#pragma once

#include <vkmoe/model.h>

#include "model/extensions.h"

/* Fails if one of the addresses lies in a mapped file that has changed. */
typedef vkmoe_status vkmoe_views_check(const void *const *views, size_t count, vkmoe_error *error);

/* The core maps no files, so the part of the library that does brings the check. */
void vkmoe_views_watch(vkmoe_views_check *check);

/* Each takes weights whose description is valid. */

/* The router, its biases and the hash table. */
vkmoe_status vkmoe_router_validate(const vkmoe_weights *weights, vkmoe_error *error);

/* A routed expert that must be present, or for index `experts` the shared one and its gate. */
vkmoe_status vkmoe_expert_validate(const vkmoe_weights *weights, uint32_t index,
                                   vkmoe_error *error);

/* That the files behind one of those two have not changed. Validating includes this, and so must
 * the end of all reading. */
vkmoe_status vkmoe_router_check_files(const vkmoe_weights *weights, vkmoe_error *error);
vkmoe_status vkmoe_expert_check_files(const vkmoe_weights *weights, uint32_t index,
                                      vkmoe_error *error);

/* A view of F32, F16 or BF16 that must have this shape. */
vkmoe_status vkmoe_plain_validate(const char *name, const vkmoe_matrix *matrix, uint32_t rows,
                                  uint32_t columns, vkmoe_error *error);

/* That the flags are known and agree. */
vkmoe_status vkmoe_flags_validate(uint32_t flags, vkmoe_error *error);

/* The flags, the arrays that they need (none for zero tokens), and the range of token ids. */
vkmoe_status vkmoe_batch_validate(const vkmoe_description *description, const vkmoe_batch *batch,
                                  vkmoe_error *error);

/* The checks of single parts, for callers that take a layer piece by piece. */
#pragma once

#include <vkmoe/model.h>

#include "model/extensions.h"

/* Field by field, since the padding of a caller's struct holds anything. */
bool vkmoe_descriptions_equal(const vkmoe_description *a, const vkmoe_description *b);

/* Fails if one of the addresses lies in a mapped file that has changed. */
typedef vkmoe_status vkmoe_views_check(const void *const *views, size_t count, vkmoe_error *error);

/* The core maps no files, so the part of the library that does brings the check. */
void vkmoe_views_watch(vkmoe_views_check *check);

/* What one of a part's views must be. A vector has no rows here, and any plain format. */
typedef struct vkmoe_view_rule {
    const char *name;
    const vkmoe_matrix *view;
    bool used;
    uint32_t columns, rows;
    vkmoe_format format;
} vkmoe_view_rule;

enum { VKMOE_MOST_VIEWS = 7 };

/* Also that the files behind them, and behind `hash_table` if it is not NULL, have not changed. */
vkmoe_status vkmoe_views_validate(const vkmoe_view_rule rules[VKMOE_MOST_VIEWS],
                                  const void *hash_table, vkmoe_error *error);

/* That a format exists, and that rows of this length are whole blocks of it. */
vkmoe_status vkmoe_format_validate(const char *field, vkmoe_format format, const char *row_field,
                                   uint32_t columns, vkmoe_error *error);

/* These two take weights whose description is valid. */

/* The views of one part, as vkmoe_upload numbers them, and that the files behind them have not
 * changed. So the end of all reading must call it again. It reads no weights. */
vkmoe_status vkmoe_part_validate(const vkmoe_weights *weights, uint32_t part, vkmoe_error *error);

/* The same for the router, with the entries of its hash table. */
vkmoe_status vkmoe_router_validate(const vkmoe_weights *weights, vkmoe_error *error);

/* A view of F32, F16 or BF16 that must have this shape. */
vkmoe_status vkmoe_plain_validate(const char *name, const vkmoe_matrix *matrix, uint32_t rows,
                                  uint32_t columns, vkmoe_error *error);

/* That the flags are known and agree. */
vkmoe_status vkmoe_flags_validate(uint32_t flags, vkmoe_error *error);

/* The flags, the arrays that they need (none for zero tokens), and the range of token ids. */
vkmoe_status vkmoe_batch_validate(const vkmoe_description *description, const vkmoe_batch *batch,
                                  vkmoe_error *error);

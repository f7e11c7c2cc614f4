/* Stages weights as they lie in the host's memory, and records their way into the device's layout.
 */
#pragma once

#include "gpu/context.h"
#include <vkmoe/architecture.h>

typedef enum vkmoe_item_kind {
    VKMOE_PACKED,        /* a matrix, in its own format */
    VKMOE_PACKED_AS_F32, /* a vector that a kernel reads as an F32 matrix */
    VKMOE_FLOATS,        /* a vector */
    VKMOE_MADE,          /* rows of words that a function writes */
} vkmoe_item_kind;

typedef struct vkmoe_item {
    vkmoe_item_kind kind;
    uint64_t at; /* in words */
    const vkmoe_matrix *views;
    uint32_t count;  /* of the views, or of the rows that are made */
    uint32_t stride; /* in words, from one of those to the next */
    void (*make)(const void *source, uint32_t first, uint32_t count, void *rows);
    const void *source;
} vkmoe_item;

/* All that one part holds. */
typedef struct vkmoe_items {
    uint64_t bytes; /* on the device */
    uint32_t count;
    vkmoe_item all[5 + 2 * VKMOE_PROJECTION_COUNT];
} vkmoe_items;

/* Adds one view, unless its place is VKMOE_NONE. */
static inline void vkmoe_items_add(vkmoe_items *items, vkmoe_item_kind kind,
                                   const vkmoe_matrix *view, uint64_t at) {
    if (at != VKMOE_NONE) items->all[items->count++] = (vkmoe_item){kind, at, view, .count = 1};
}

/* Goes on with an upload as far as the staging has room. `packs` has a pipeline for each format. */
vkmoe_status vkmoe_items_record(const vkmoe_context *context, const VkPipeline *packs,
                                VkCommandBuffer commands, const vkmoe_items *items,
                                vkmoe_upload *upload, vkmoe_staging *staging, vkmoe_error *error);

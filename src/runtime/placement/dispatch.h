/* Dispatch and combine: tokens go to the places that hold their experts, once to each, and a
 * partial sum comes back from each. A place is a device, a group of streamed experts, or a rank. */
#pragma once

#include <vkmoe/placement.h>

/* A row is one token at one place. Start from zero, and set the first six fields for each sort. */
typedef struct vkmoe_dispatch {
    const vkmoe_description *description;
    const uint32_t *homes; /* of each expert. One that is `places` or more goes nowhere */
    uint32_t places, tokens;
    const int32_t *expert_ids;
    const float *expert_weights;

    uint32_t *starts;     /* each place's first row, and then the number of rows */
    uint32_t *row_tokens; /* ascending within a place */
    uint32_t most_places; /* that one token goes to */
    size_t capacity;      /* in words, of the memory that is kept from sort to sort */
} vkmoe_dispatch;

/* Finds the rows. tokens * top_k must fit 32 bits. */
vkmoe_status vkmoe_dispatch_sort(vkmoe_dispatch *d, vkmoe_error *error);

static inline uint32_t vkmoe_dispatch_rows(const vkmoe_dispatch *dispatch, uint32_t place) {
    return dispatch->starts[place + 1] - dispatch->starts[place];
}

/* Packs a place's rows from those of `input` that start at `first`. */
void vkmoe_dispatch_pack(const vkmoe_dispatch *dispatch, uint32_t place, const vkmoe_matrix *input,
                         uint32_t first, float *values);

/* Packs the routing of those rows. Other places' experts become -1. */
void vkmoe_dispatch_pack_routing(const vkmoe_dispatch *dispatch, uint32_t place,
                                 int32_t *expert_ids, float *expert_weights);

/* Adds a place's partial sums to their tokens' rows of `sums`. */
void vkmoe_dispatch_combine(const vkmoe_dispatch *dispatch, uint32_t place, const float *partial,
                            float *sums);

void vkmoe_dispatch_free(const vkmoe_dispatch *dispatch);

#include "runtime/placement/dispatch.h"

#include "runtime/convert.h"
#include "shared.h"
#include "util/error.h"
#include <stdlib.h>
#include <string.h>

static uint32_t home_of(const vkmoe_dispatch *d, size_t pick) {
    const uint32_t expert = (uint32_t)d->expert_ids[pick];
    return expert < d->description->experts ? d->homes[expert] : VKMOE_NONE;
}

typedef struct cursor {
    uint32_t row, tokens_seen;
} cursor;

/* Advances each place's cursor by its rows, and writes them if there is an array for them. */
static void walk(vkmoe_dispatch *d, cursor *cursors) {
    const size_t top_k = d->description->top_k;
    for (uint32_t token = 0; token < d->tokens; token++) {
        uint32_t reached = 0;
        for (size_t pick = token * top_k; pick < (token + 1) * top_k; pick++) {
            const uint32_t place = home_of(d, pick);
            if (place >= d->places || cursors[place].tokens_seen > token) continue;
            if (d->row_tokens) d->row_tokens[cursors[place].row] = token;
            cursors[place] = (cursor){cursors[place].row + 1, token + 1};
            reached++;
        }
        d->most_places = VKMOE_MAX(d->most_places, reached);
    }
}

vkmoe_status vkmoe_dispatch_sort(vkmoe_dispatch *d, vkmoe_error *error) {
    const size_t places = d->places, rows = d->tokens * VKMOE_MIN(places, d->description->top_k),
                 words = places + 1 + places * sizeof(cursor) / sizeof(uint32_t) + rows;
    if (words > d->capacity) {
        free(d->starts);
        d->starts = calloc(words, sizeof(uint32_t));
        d->capacity = d->starts ? words : 0;
        if (!d->starts) return VKMOE_FAIL_MEMORY(error);
    }
    cursor *cursors = memset(d->starts + places + 1, 0, places * sizeof *cursors);
    d->row_tokens = NULL, d->most_places = 0;
    walk(d, cursors);
    for (size_t i = 0; i < places; i++) {
        d->starts[i + 1] = d->starts[i] + cursors[i].row;
        cursors[i] = (cursor){d->starts[i], 0};
    }
    d->row_tokens = (uint32_t *)(cursors + places);
    walk(d, cursors);
    return VKMOE_OK;
}

void vkmoe_dispatch_pack(const vkmoe_dispatch *dispatch, uint32_t place, const vkmoe_matrix *input,
                         uint32_t first, float *values) {
    for (uint32_t row = dispatch->starts[place]; row < dispatch->starts[place + 1]; row++) {
        vkmoe_rows_widen(input, first + dispatch->row_tokens[row], 1, values);
        values += input->columns;
    }
}

void vkmoe_dispatch_pack_routing(const vkmoe_dispatch *dispatch, uint32_t place,
                                 int32_t *expert_ids, float *expert_weights) {
    const size_t top_k = dispatch->description->top_k;
    for (uint32_t row = dispatch->starts[place]; row < dispatch->starts[place + 1]; row++) {
        const uint32_t token = dispatch->row_tokens[row];
        for (size_t pick = token * top_k; pick < (token + 1) * top_k; pick++) {
            const bool here = home_of(dispatch, pick) == place;
            *expert_ids++ = here ? dispatch->expert_ids[pick] : -1;
            *expert_weights++ = here ? dispatch->expert_weights[pick] : 0;
        }
    }
}

static void add_row(const float *restrict term, size_t count, float *restrict sum) {
    for (size_t i = 0; i < count; i++) sum[i] += term[i];
}

void vkmoe_dispatch_combine(const vkmoe_dispatch *dispatch, uint32_t place, const float *partial,
                            float *sums) {
    const size_t hidden = dispatch->description->hidden;
    for (uint32_t row = dispatch->starts[place]; row < dispatch->starts[place + 1]; row++) {
        add_row(partial, hidden, sums + dispatch->row_tokens[row] * hidden);
        partial += hidden;
    }
}

void vkmoe_dispatch_free(const vkmoe_dispatch *dispatch) { free(dispatch->starts); }

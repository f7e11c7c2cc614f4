#include "runtime/placement/dispatch.h"

#include "model/extensions.h"
#include "runtime/convert.h"
#include "shared.h"
#include "util/error.h"
#include <stdlib.h>
#include <string.h>

vkmoe_status vkmoe_homes_resolve(const vkmoe_description *description, const vkmoe_extension *next,
                                 const uint64_t *memory_bytes, uint32_t places, uint32_t *homes,
                                 vkmoe_error *error) {
    const vkmoe_placement_params *asked = vkmoe_extension_find(next, VKMOE_EXTENSION_PLACEMENT);
    /* Also beside the caller's table, for its checks. */
    VKMOE_TRY(vkmoe_homes_choose(description, memory_bytes, places, asked ? asked->loads : NULL,
                                 homes, error));
    for (uint32_t i = 0; asked && asked->homes && i < description->experts; i++) {
        homes[i] = asked->homes[i];
        if (homes[i] >= places)
            return VKMOE_REFUSE(error, "homes[%u] is %u, but must be from 0 to %u", i, homes[i],
                                places - 1);
    }
    return VKMOE_OK;
}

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

vkmoe_status vkmoe_dispatch_sort(vkmoe_dispatch *dispatch, vkmoe_error *error) {
    const size_t places = dispatch->places;
    cursor *cursors = calloc(places + 1, sizeof *cursors);
    uint32_t *starts = dispatch->starts = calloc(places + 1, sizeof *starts);
    if (cursors && starts) {
        walk(dispatch, cursors);
        for (size_t i = 0; i < places; i++) {
            starts[i + 1] = starts[i] + cursors[i].row;
            cursors[i] = (cursor){starts[i], 0};
        }
        dispatch->row_tokens = calloc((size_t)starts[places] + 1, sizeof(uint32_t));
        if (dispatch->row_tokens) walk(dispatch, cursors);
    }
    free(cursors);
    return dispatch->row_tokens ? VKMOE_OK : VKMOE_FAIL_MEMORY(error);
}

void vkmoe_dispatch_pack(const vkmoe_dispatch *dispatch, uint32_t place, const vkmoe_matrix *input,
                         uint32_t first, float *values, int32_t *expert_ids,
                         float *expert_weights) {
    const size_t hidden = dispatch->description->hidden, top_k = dispatch->description->top_k;
    for (uint32_t row = dispatch->starts[place]; row < dispatch->starts[place + 1]; row++) {
        const uint32_t token = dispatch->row_tokens[row];
        vkmoe_rows_widen(input, first + token, 1, values);
        values += hidden;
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

void vkmoe_dispatch_free(vkmoe_dispatch *dispatch) {
    free(dispatch->starts);
    free(dispatch->row_tokens);
    dispatch->starts = dispatch->row_tokens = NULL;
}

#include "gpu/loop_limit.h"

#include "util/error.h"
#include <vkmoe/sequences.h>

/* For the loops that no layer makes long, for the mat-vec's up, and for selection, whose places and
 * rounds over groups are each at most as many as the experts. The tiles without matrix units and
 * the repacking take at most 12 iterations a piece, which no row is long enough for. */
enum { OTHER_ITERATIONS = 3 * VKMOE_MAX_EXPERTS };
_Static_assert(12 * VKMOE_MAX_SIZE / VKMOE_PIECE + OTHER_ITERATIONS < VKMOE_LOOP_LIMIT,
               "a tile can pass it");

_Static_assert(VKMOE_MAX_CONTEXT / 64 + OTHER_ITERATIONS < VKMOE_LOOP_LIMIT,
               "attention, with its trip for every 64 keys, can pass it");

/* Follows the loops of matvec_down.comp, where a subgroup may do both banks in a round. */
vkmoe_status vkmoe_loops_validate(const vkmoe_capabilities *device, const vkmoe_choice *choice,
                                  vkmoe_error *error) {
    const vkmoe_constants *c = &choice->kernels[VKMOE_JOB_DOWN_FEW].constants;
    const uint32_t rounds =
        VKMOE_CEIL(c->TOP_K + c->SHARED_SPANS, c->THREADS / VKMOE_BAND / c->SLOT_SPAN);
    const uint32_t trips = VKMOE_CEIL(c->COLUMNS, VKMOE_PIECE * c->SLOT_SPAN * c->AHEAD);
    const uint32_t most = (rounds + 1) * (trips + 3) + OTHER_ITERATIONS;
    if (!device->cuts_loops || most <= VKMOE_LOOP_LIMIT) return VKMOE_OK;
    return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                      "this lavapipe cuts loops short at %u iterations, and %u experts of width %u "
                      "for a token can take %u: use Mesa 26.2 or later",
                      VKMOE_LOOP_LIMIT, c->TOP_K, c->COLUMNS, most);
}

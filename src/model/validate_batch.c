/* That a batch holds what its flags need. */
#include "model/validate.h"

#include "util/error.h"

enum {
    ROUTING_FLAGS = VKMOE_FORWARD_GIVEN_ROUTING | VKMOE_FORWARD_ROUTE_ONLY,
    KNOWN_FLAGS = VKMOE_FORWARD_RESIDUAL | VKMOE_FORWARD_NO_SHARED | ROUTING_FLAGS,
};

vkmoe_status vkmoe_flags_validate(uint32_t flags, vkmoe_error *error) {
    if (flags & ~(uint32_t)KNOWN_FLAGS)
        return VKMOE_REFUSE(error, "flags is 0x%x, but only the bits 0x%x are known", flags,
                            KNOWN_FLAGS);
    if ((flags & ROUTING_FLAGS) == ROUTING_FLAGS)
        return VKMOE_REFUSE(
            error, "flags has both GIVEN_ROUTING and ROUTE_ONLY, which leaves nothing to do");
    return VKMOE_OK;
}

static vkmoe_status check_token_ids(uint32_t hash_rows, const vkmoe_batch *batch,
                                    vkmoe_error *error) {
    if (!batch->token_ids)
        return VKMOE_REFUSE(error, "token_ids is NULL, but this layer routes by token id");
    for (uint32_t token = 0; token < batch->tokens; token++) {
        const int32_t id = batch->token_ids[token];
        if (id < 0 || (uint32_t)id >= hash_rows)
            return VKMOE_REFUSE(error, "token_ids[%u] is %d, but must be from 0 to %u", token, id,
                                hash_rows - 1);
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_batch_validate(const vkmoe_description *description, const vkmoe_batch *batch,
                                  vkmoe_error *error) {
    VKMOE_REQUIRE(batch, error);
    VKMOE_TRY(vkmoe_extensions_allow("the batch", batch->next,
                                     VKMOE_TAKES(SWITCHES) | VKMOE_TAKES(TUNING), error));
    VKMOE_TRY(vkmoe_flags_validate(batch->flags, error));
    if (!batch->tokens) return VKMOE_OK;
    VKMOE_REQUIRE(batch->input, error);
    if (!(batch->flags & VKMOE_FORWARD_ROUTE_ONLY)) VKMOE_REQUIRE(batch->output, error);
    if (batch->flags & ROUTING_FLAGS) {
        VKMOE_REQUIRE(batch->expert_ids, error);
        VKMOE_REQUIRE(batch->expert_weights, error);
    }
    if (!description->hash_rows || batch->flags & VKMOE_FORWARD_GIVEN_ROUTING) return VKMOE_OK;
    return check_token_ids(description->hash_rows, batch, error);
}

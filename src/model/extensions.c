#include "model/extensions.h"

#include "util/error.h"

vkmoe_status vkmoe_extensions_allow(const char *name, const vkmoe_extension *next, uint32_t types,
                                    vkmoe_error *error) {
    for (uint32_t seen = 0; next; next = next->next) {
        const uint32_t bit = next->type < 32 ? 1U << next->type : 0;
        if (!(types & bit))
            return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                              "%s chains a struct of type %u, which vkmoe " VKMOE_VERSION
                              " does not know there",
                              name, next->type);
        if (seen & bit)
            return VKMOE_REFUSE(error, "%s chains two structs of type %u", name, next->type);
        seen |= bit;
    }
    return VKMOE_OK;
}

const void *vkmoe_extension_find(const vkmoe_extension *next, vkmoe_extension_type type) {
    while (next && next->type != (uint32_t)type) next = next->next;
    return next;
}

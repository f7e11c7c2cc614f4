/* The chains that hang from a struct's `next`. */
#pragma once

#include <vkmoe/status.h>

#define VKMOE_TAKES(type) (1U << VKMOE_EXTENSION_##type)

/* That the chain of the struct so named holds only these types, each at most once. */
vkmoe_status vkmoe_extensions_allow(const char *name, const vkmoe_extension *next, uint32_t types,
                                    vkmoe_error *error);

/* That it is empty. */
static inline vkmoe_status vkmoe_extensions_validate(const char *name, const vkmoe_extension *next,
                                                     vkmoe_error *error) {
    return vkmoe_extensions_allow(name, next, 0, error);
}

/* The struct of this type in a chain that was allowed, or NULL. */
const void *vkmoe_extension_find(const vkmoe_extension *next, vkmoe_extension_type type);

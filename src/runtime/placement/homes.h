/* Chooses which device or rank holds each routed expert. */
#pragma once

#include <vkmoe/placement.h>

/* Fills the placement table for a layer's parameters: the caller's own, or the chosen one. */
vkmoe_status vkmoe_homes_resolve(const vkmoe_description *description, const vkmoe_extension *next,
                                 const uint64_t *memory_bytes, uint32_t places, uint32_t *homes,
                                 vkmoe_error *error);

/* Chooses which device or rank holds each routed expert. */
#pragma once

#include <vkmoe/placement.h>

#define VKMOE_MAX_PLACES 65536U

/* The placement table: which of `places` devices or ranks holds each routed expert. Each gets a
 * number of experts in proportion to its `memory_bytes`, and whole routing groups if there are no
 * more places than groups. Within those bounds `loads`, which may be NULL, are evened out. */
vkmoe_status vkmoe_homes_choose(const vkmoe_description *description, const uint64_t *memory_bytes,
                                uint32_t places, const double *loads, uint32_t *homes,
                                vkmoe_error *error);

/* Fills the placement table for a layer's parameters: the caller's own, or the chosen one. */
vkmoe_status vkmoe_homes_resolve(const vkmoe_description *description, const vkmoe_extension *next,
                                 const uint64_t *memory_bytes, uint32_t places, uint32_t *homes,
                                 vkmoe_error *error);

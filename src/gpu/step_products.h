/* A step's dense products: the mat-vec alone, or tiles after a step that makes their operand. */
#pragma once

#include "gpu/stepping.h"

/* A product, with the addresses of its weights and of its result. */
typedef struct vkmoe_product_use {
    vkmoe_product product;
    uint64_t weights, result;
} vkmoe_product_use;

/* Records products of one source side by side. Unless they all take the same operand, as the head's
 * do, there are at most VKMOE_MOST_PRODUCTS_AT_ONCE. */
void vkmoe_record_products(vkmoe_stepping *s, uint32_t tokens, uint64_t source, vkmoe_norm norm,
                           const vkmoe_product_use *uses, uint32_t count);

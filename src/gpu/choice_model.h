/* The kernels of a whole model outside its MLPs: pure functions, as in choice.h. */
#pragma once

#include "gpu/choice.h"
#include "gpu/choice_attention.h"

/* A product's jobs. Its tiles, of which any may be missing, read what the second has narrowed or
 * normed, unless that is missing too. */
enum {
    VKMOE_PRODUCT_FEW,
    VKMOE_PRODUCT_NARROW,
    VKMOE_PRODUCT_TILES,
    VKMOE_PRODUCT_JOBS = VKMOE_PRODUCT_TILES + VKMOE_TILE_CLASSES
};

enum {
    VKMOE_MODEL_EMBED,
    VKMOE_MODEL_EMBED_LAST, /* run of its rows */
    VKMOE_MODEL_NORM,
    VKMOE_MODEL_PREPARE,
    VKMOE_MODEL_ATTEND,
    VKMOE_MODEL_DECODE,
    VKMOE_MODEL_MERGE,
    VKMOE_MODEL_SAMPLE,
    VKMOE_MODEL_PACK, /* one for each format */
    VKMOE_MODEL_PRODUCTS = VKMOE_MODEL_PACK + VKMOE_FORMAT_COUNT
};

/* The different products of a model: each projection in any format with and without a bias, and two
 * sizes of the head's runs. */
typedef struct vkmoe_products {
    uint32_t count;
    vkmoe_product all[2 * VKMOE_PROJECTION_COUNT * VKMOE_FORMAT_COUNT + 2];
} vkmoe_products;

void vkmoe_products_list(const vkmoe_architecture *m, vkmoe_products *products);

static inline uint32_t vkmoe_model_jobs(const vkmoe_products *products) {
    return VKMOE_MODEL_PRODUCTS + products->count * VKMOE_PRODUCT_JOBS;
}

/* The first job of a product, or if it is not listed the number of all jobs. */
uint32_t vkmoe_product_job(const vkmoe_products *products, const vkmoe_product *product);

/* Gives each job its kernel. */
void vkmoe_choose_model(const vkmoe_capabilities *device, const vkmoe_architecture *m,
                        const vkmoe_model_capacity *capacity, const vkmoe_products *products,
                        vkmoe_kernel *kernels);

/* Whether a product takes tiles for this many tokens and not the mat-vec, and then which job. */
bool vkmoe_product_takes_tiles(const vkmoe_kernel *jobs, uint32_t tokens);
uint32_t vkmoe_choose_product_tile(const vkmoe_kernel *jobs, uint32_t tokens);

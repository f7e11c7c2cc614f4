#include "gpu/choice_model.h"

#include <string.h>

enum {
    /* Always take the mat-vec: on matrix units, and without them. */
    FEW_TOKENS = 4,
    FEW_PLAIN_TOKENS = 8,
    /* Too few tiles to fill the GPU take as long whatever their number. Up to this many tokens, the
     * mat-vec is faster than that until it has this many results. */
    SOME_TOKENS = 32,
    SOME_RESULTS = 20000,
    FILLING_TILES = 128,
};

uint32_t vkmoe_product_job(const vkmoe_products *products, const vkmoe_product *product) {
    uint32_t index = 0;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): equal scales have equal bits */
    while (index < products->count && memcmp(&products->all[index], product, sizeof *product) != 0)
        index++;
    return VKMOE_MODEL_PRODUCTS + index * VKMOE_PRODUCT_JOBS;
}

static void list(vkmoe_products *products, vkmoe_product product) {
    if (product.heads && vkmoe_product_job(products, &product) == vkmoe_model_jobs(products))
        products->all[products->count++] = product;
}

void vkmoe_products_list(const vkmoe_architecture *m, vkmoe_products *products) {
    products->count = 0;
    for (uint32_t layer = 0; layer < m->layers; layer++)
        for (vkmoe_projection i = 0; i < VKMOE_PROJECTION_COUNT; i++)
            list(products, vkmoe_product_of(m, layer, i));
    list(products, vkmoe_run_of(m, true, 0).product);
    list(products, vkmoe_run_of(m, true, vkmoe_count_runs(m) - 1).product);
}

static void set_product(const vkmoe_product *p, vkmoe_constants *c) {
    c->FORMAT_0 = c->FORMAT_1 = p->format, c->ROWS = p->rows, c->COLUMNS = p->columns;
    c->MATRIX_AT_0 = c->MATRIX_AT_1 = c->GATED = 0;
    c->BIAS_AT_0 = c->BIAS_AT_1 = p->biased ? vkmoe_product_words(p) : VKMOE_NONE;
    c->HEADS = p->heads, c->HEAD_WORDS = p->heads > 1 ? vkmoe_product_words(p) : 0;
    c->OUTPUT_STRIDE = p->output_stride, c->DENSE = 1, c->ADDS = p->adds;
    memcpy(&c->SCALE_BITS, &p->scale, sizeof p->scale);
}

static vkmoe_kernel norm_kernel(const vkmoe_capabilities *device, uint32_t columns) {
    vkmoe_kernel kernel = vkmoe_kernel_of(VKMOE_SHADER_norm, VKMOE_IN_F32, device->subgroup_size,
                                          VKMOE_SMALL_THREADS);
    kernel.constants.COLUMNS = columns;
    return kernel;
}

/* A product takes the kernels of an expert whose gate and up are the halves of its matrix. */
static void choose_product(const vkmoe_capabilities *device, const vkmoe_product *p,
                           uint32_t most_tokens, vkmoe_kernel *jobs) {
    const vkmoe_description layer = {
        .hidden = p->columns,
        .experts = 1,
        .top_k = 1,
        .routed = {VKMOE_CEIL(p->rows, 2U), p->format, p->format, p->format, 0, false}};
    const vkmoe_wishes wishes = {.tokens.input_stride = p->input_stride};
    vkmoe_choice choice;
    vkmoe_choosing in = vkmoe_choosing_of(device, &layer, &wishes, &choice);
    in.small = false;
    jobs[VKMOE_PRODUCT_FEW] = vkmoe_projection_kernel(&in);
    set_product(p, &jobs[VKMOE_PRODUCT_FEW].constants);
    jobs[VKMOE_PRODUCT_FEW].constants.NORMED = p->normed;
    if (most_tokens <= FEW_TOKENS) return;

    vkmoe_choose_tiles(&in);
    vkmoe_kernel *narrow = &jobs[VKMOE_PRODUCT_NARROW];
    *narrow = choice.kernels[VKMOE_JOB_NARROW_TOKENS];
    if (narrow->shader != VKMOE_SHADER_NONE) narrow->constants.NORMED = p->normed;
    if (narrow->shader == VKMOE_SHADER_narrow_rows) {
        vkmoe_constants *c = &narrow->constants;
        c->HEADS = p->heads;
        c->workgroup_size = c->THREADS =
            vkmoe_doubled(c->SUBGROUP_SIZE, p->columns / 16, c->THREADS);
    }
    if (narrow->shader == VKMOE_SHADER_NONE && p->normed) *narrow = norm_kernel(device, p->columns);
    /* A software device is slow to compile, and gains nothing from a choice of sizes. */
    const uint32_t last = vkmoe_choose_class(&choice, device->software ? SOME_TOKENS : most_tokens);
    for (uint32_t i = device->software ? last : 0; i <= last; i++) {
        jobs[VKMOE_PRODUCT_TILES + i] = choice.kernels[vkmoe_tile_job(VKMOE_ROUTED, VKMOE_UP, i)];
        set_product(p, &jobs[VKMOE_PRODUCT_TILES + i].constants);
    }
}

static vkmoe_kernel embed_kernel(const vkmoe_architecture *m, uint32_t run) {
    const vkmoe_product product = vkmoe_run_of(m, false, run).product;
    vkmoe_kernel kernel = vkmoe_kernel_of(VKMOE_SHADER_embed, VKMOE_IN_F32, 0, 64);
    set_product(&product, &kernel.constants);
    return kernel;
}

static vkmoe_kernel sample_kernel(const vkmoe_capabilities *device, const vkmoe_architecture *m) {
    const uint32_t threads =
        vkmoe_doubled(64, m->vocabulary / 16, VKMOE_MIN(512, device->max_threads));
    vkmoe_kernel kernel = vkmoe_kernel_of(VKMOE_SHADER_sample, VKMOE_IN_F32, 0, threads);
    kernel.constants.ROWS = m->vocabulary, kernel.constants.AHEAD = device->lean ? 2 : 8;
    kernel.constants.OUTPUT_STRIDE = vkmoe_run_of(m, true, 0).product.output_stride;
    return kernel;
}

void vkmoe_choose_model(const vkmoe_capabilities *device, const vkmoe_architecture *m,
                        const vkmoe_model_capacity *capacity, const vkmoe_products *products,
                        vkmoe_kernel *kernels) {
    memset(kernels, 0, vkmoe_model_jobs(products) * sizeof *kernels);
    kernels[VKMOE_MODEL_EMBED] = embed_kernel(m, 0);
    kernels[VKMOE_MODEL_EMBED_LAST] = embed_kernel(m, vkmoe_count_runs(m) - 1);
    kernels[VKMOE_MODEL_NORM] = norm_kernel(device, m->hidden);
    kernels[VKMOE_MODEL_PREPARE] = vkmoe_prepare_kernel(device, &m->attention);
    kernels[VKMOE_MODEL_ATTEND] = vkmoe_attention_kernel(device, &m->attention, false);
    kernels[VKMOE_MODEL_DECODE] = vkmoe_attention_kernel(device, &m->attention, true);
    kernels[VKMOE_MODEL_MERGE] = vkmoe_merge_kernel(&m->attention);
    kernels[VKMOE_MODEL_SAMPLE] = sample_kernel(device, m);
    kernels[VKMOE_MODEL_PACK + m->embedding_format] = vkmoe_pack_kernel(m->embedding_format);
    for (const vkmoe_product *p = products->all; p < products->all + products->count; p++) {
        kernels[VKMOE_MODEL_PACK + p->format] = vkmoe_pack_kernel(p->format);
        choose_product(device, p, capacity->step_tokens, kernels + vkmoe_product_job(products, p));
    }
}

bool vkmoe_product_takes_tiles(const vkmoe_kernel *jobs, uint32_t tokens) {
    if (tokens <= FEW_TOKENS) return false;
    const vkmoe_kernel *tile = &jobs[vkmoe_choose_product_tile(jobs, tokens)];
    if (tokens <= FEW_PLAIN_TOKENS && !vkmoe_is_matrix_tile(tile->shader)) return false;
    return tokens > SOME_TOKENS ||
           tokens * tile->constants.ROWS * tile->constants.HEADS > SOME_RESULTS;
}

/* The largest that the tokens fill more than half of, unless that leaves the GPU idle. */
uint32_t vkmoe_choose_product_tile(const vkmoe_kernel *jobs, uint32_t tokens) {
    uint32_t best = 0;
    for (uint32_t job = VKMOE_PRODUCT_TILES; job < VKMOE_PRODUCT_JOBS; job++) {
        if (jobs[job].shader == VKMOE_SHADER_NONE) continue;
        const vkmoe_constants *c = &jobs[job].constants;
        const uint32_t tiles =
            vkmoe_row_blocks(&jobs[job]) * c->HEADS * VKMOE_CEIL(tokens, c->TILE_TOKENS);
        if (!best || (2 * tokens > c->TILE_TOKENS && tiles >= FILLING_TILES)) best = job;
    }
    return best;
}

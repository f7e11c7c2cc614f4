/* Assembling a layer from pools of random weights. */
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <vkmoe/generate.h>

#include "model/formats.h"
#include "model/random.h"
#include "model/validate.h"
#include "model/view.h"
#include "util/error.h"

enum {
    /* The router's 4 tensors and the experts' array; 9 pools for each kind of expert; the gate. */
    MAX_ALLOCATIONS = 5 + 2 * 9 + 1,
    FP8_BLOCK = 128,
    PLAIN_STEP_WEIGHTS = 33, /* odd, so that views of a pool have every alignment */
};

/* Against products of size 1. The router's is smaller, or a few experts would get most tokens. */
#define EXPERT_BIAS_SIZE 0.25
#define ROUTER_BIAS_SIZE 0.1

typedef struct generator {
    vkmoe_weights weights; /* first, so that its address is the generator's */
    vkmoe_generate_params params;
    void *allocations[MAX_ALLOCATIONS];
    uint32_t allocation_count;
    bool out_of_memory;
} generator;

/* Views of `first`'s shape, each one step further into the same memory. */
typedef struct pool {
    vkmoe_matrix first;
    size_t step_bytes, scale_step_bytes;
} pool;

static void *allocate(generator *maker, size_t count, size_t bytes) {
    void *memory = calloc(count, bytes);
    if (memory) maker->allocations[maker->allocation_count++] = memory;
    else maker->out_of_memory = true;
    return memory;
}

/* Each allocation is filled from a stream of its own. */
static vkmoe_random next_stream(const generator *maker) {
    return vkmoe_random_start(maker->params.seed, maker->allocation_count);
}

static void add_scales(generator *maker, double size, uint32_t views, pool *made) {
    vkmoe_matrix *matrix = &made->first;
    const bool fp8 = matrix->format == VKMOE_FORMAT_FP8;
    matrix->scales = (vkmoe_scales){.format = fp8 ? VKMOE_SCALE_F32 : VKMOE_SCALE_E8M0,
                                    .block_rows = fp8 ? FP8_BLOCK : 1,
                                    .block_columns = fp8 ? FP8_BLOCK : 32};
    made->scale_step_bytes = fp8 ? sizeof(float) : 1;
    const size_t rows = (matrix->rows - 1) / matrix->scales.block_rows + 1;
    const size_t count = rows * vkmoe_scale_row_bytes(matrix) / made->scale_step_bytes + views - 1;
    vkmoe_random random = next_stream(maker);
    uint8_t *bytes = allocate(maker, count, made->scale_step_bytes);
    if (bytes) vkmoe_random_scales(&random, matrix->format, size, count, bytes);
    matrix->scales.data = bytes;
}

static pool make_pool(generator *maker, vkmoe_format format, uint32_t rows, uint32_t columns,
                      double size, uint32_t views) {
    const vkmoe_format_info *info = vkmoe_format_describe(format);
    const size_t step = info->block_weights == 1 ? PLAIN_STEP_WEIGHTS : 1;
    const size_t blocks = (size_t)rows * (columns / info->block_weights) + (views - 1) * step;
    vkmoe_random random = next_stream(maker);
    uint8_t *bytes = allocate(maker, blocks, info->block_bytes);
    if (bytes) vkmoe_random_blocks(&random, format, size, blocks, bytes);
    pool made = {.first = {.data = bytes, .format = format, .rows = rows, .columns = columns},
                 .step_bytes = step * info->block_bytes};
    if (vkmoe_format_has_scales(format)) add_scales(maker, size, views, &made);
    return made;
}

/* sqrt is correctly rounded, and so the same everywhere. */
static pool make_matrices(generator *maker, vkmoe_format format, uint32_t rows, uint32_t columns,
                          float gain, uint32_t views) {
    return make_pool(maker, format, rows, columns, gain / sqrt(columns), views);
}

static pool make_vectors(generator *maker, uint32_t length, double size, uint32_t views) {
    return make_pool(maker, VKMOE_FORMAT_F32, 1, length, size, views);
}

static vkmoe_matrix view(const pool *from, uint32_t index) {
    vkmoe_matrix matrix = from->first;
    if (matrix.data) matrix.data = (const uint8_t *)matrix.data + index * from->step_bytes;
    if (matrix.scales.data)
        matrix.scales.data = (const uint8_t *)matrix.scales.data + index * from->scale_step_bytes;
    return matrix;
}

static void make_experts(generator *maker, const vkmoe_expert_description *kind, uint32_t count,
                         vkmoe_expert *experts) {
    const vkmoe_generate_params *params = &maker->params;
    const uint32_t hidden = maker->weights.description.hidden, width = kind->width;
    const pool gate =
        make_matrices(maker, kind->gate_format, width, hidden, params->gate_gain, count);
    const pool up = make_matrices(maker, kind->up_format, width, hidden, params->up_gain, count);
    const pool down =
        make_matrices(maker, kind->down_format, hidden, width, params->down_gain, count);
    pool gate_bias = {0}, up_bias = {0}, down_bias = {0};
    if (kind->biased) {
        gate_bias = make_vectors(maker, width, EXPERT_BIAS_SIZE * params->gate_gain, count);
        up_bias = make_vectors(maker, width, EXPERT_BIAS_SIZE * params->up_gain, count);
        down_bias = make_vectors(maker, hidden, EXPERT_BIAS_SIZE * params->down_gain, count);
    }
    for (uint32_t e = 0; e < count; e++)
        experts[e] = (vkmoe_expert){view(&gate, e),      view(&up, e),      view(&down, e),
                                    view(&gate_bias, e), view(&up_bias, e), view(&down_bias, e)};
}

/* Each row is the start of a fresh shuffle, so its experts differ. */
static void make_hash_table(generator *maker) {
    const vkmoe_description *layer = &maker->weights.description;
    vkmoe_random random = next_stream(maker);
    int32_t *table = allocate(maker, (size_t)layer->hash_rows * layer->top_k, sizeof *table);
    if (!table) return;
    maker->weights.hash_table = table;
    maker->weights.hash_entry_bytes = sizeof *table;
    int32_t deck[VKMOE_MAX_EXPERTS];
    for (uint32_t e = 0; e < VKMOE_MAX_EXPERTS; e++) deck[e] = (int32_t)e;
    for (size_t row = 0; row < layer->hash_rows; row++) {
        for (uint32_t k = 0; k < layer->top_k; k++) {
            const size_t drawn = k + vkmoe_random_next(&random) % (layer->experts - k);
            const int32_t expert = deck[drawn];
            deck[drawn] = deck[k];
            table[row * layer->top_k + k] = deck[k] = expert;
        }
    }
}

/* About the gap between neighbouring scores: it changes some choices, and starves no expert. */
static double selection_bias_size(const vkmoe_description *layer) {
    const double size = (layer->scoring == VKMOE_SCORING_SOFTMAX ? 0.25 : 1.0) / layer->experts;
    return size < 0.1 ? size : 0.1;
}

static void make_router(generator *maker) {
    vkmoe_weights *weights = &maker->weights;
    const vkmoe_description *layer = &weights->description;
    const float gain = maker->params.router_gain;
    weights->router =
        make_matrices(maker, layer->router_format, layer->experts, layer->hidden, gain, 1).first;
    if (layer->router_biased)
        weights->router_bias =
            make_vectors(maker, layer->experts, ROUTER_BIAS_SIZE * gain, 1).first;
    if (layer->selection_biased)
        weights->selection_bias =
            make_vectors(maker, layer->experts, selection_bias_size(layer), 1).first;
    if (layer->hash_rows) make_hash_table(maker);
}

static void make_layer(generator *maker) {
    vkmoe_weights *weights = &maker->weights;
    const vkmoe_description *layer = &weights->description;
    make_router(maker);
    vkmoe_expert *experts = allocate(maker, layer->experts, sizeof *experts);
    weights->experts = experts;
    if (!experts || maker->params.router_only) return;
    make_experts(maker, &layer->routed, layer->experts, experts);
    if (layer->shared.width) make_experts(maker, &layer->shared, 1, &weights->shared);
    if (layer->shared_gated)
        weights->shared_gate = make_matrices(maker, VKMOE_FORMAT_F32, 1, layer->hidden, 1, 1).first;
}

static vkmoe_status settle_gain(const char *field, float *gain, vkmoe_error *error) {
    if (*gain == 0) *gain = 1;
    return vkmoe_amount_validate(field, *gain, error);
}

vkmoe_status vkmoe_weights_generate(const vkmoe_description *description,
                                    const vkmoe_generate_params *params, vkmoe_weights **weights,
                                    vkmoe_error *error) {
    VKMOE_REQUIRE(weights, error);
    *weights = NULL;
    VKMOE_TRY(vkmoe_description_validate(description, error));
    vkmoe_generate_params settled = params ? *params : (vkmoe_generate_params){0};
    VKMOE_TRY(vkmoe_extensions_validate("params", settled.next, error));
    VKMOE_TRY(settle_gain("router_gain", &settled.router_gain, error));
    VKMOE_TRY(settle_gain("gate_gain", &settled.gate_gain, error));
    VKMOE_TRY(settle_gain("up_gain", &settled.up_gain, error));
    VKMOE_TRY(settle_gain("down_gain", &settled.down_gain, error));

    generator *maker = calloc(1, sizeof *maker);
    if (!maker) return VKMOE_FAIL_MEMORY(error);
    maker->weights.description = *description;
    maker->params = settled;
    make_layer(maker);
    if (maker->out_of_memory) {
        vkmoe_weights_destroy(&maker->weights);
        return VKMOE_FAIL_MEMORY(error);
    }
    *weights = &maker->weights;
    return VKMOE_OK;
}

void vkmoe_weights_destroy(vkmoe_weights *weights) {
    if (!weights) return;
    generator *maker = (generator *)weights;
    for (uint32_t i = 0; i < maker->allocation_count; i++) free(maker->allocations[i]);
    free(maker);
}

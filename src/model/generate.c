/* Assembling layers and models from pools of random weights. */
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/generate.h>

#include "model/architecture.h"
#include "model/formats.h"
#include "model/random.h"
#include "model/validate.h"
#include "model/view.h"
#include "util/error.h"

enum {
    FP8_BLOCK = 128,
    PLAIN_STEP_WEIGHTS = 33, /* odd, so that views of a pool have every alignment */
};

/* Against products of size 1. The router's is smaller, or a few experts would get most tokens. */
#define BIAS_SIZE 0.25
#define ROUTER_BIAS_SIZE 0.1

/* With these a model's scores and logits have a spread of 1 to 2, so that no softmax is flat or has
 * a single winner, and a sink takes a share that shows. */
#define QUERY_GAIN 1.5
#define LOGIT_GAIN 2.0
#define SINK_SIZE 2.0
#define NORM_SPREAD 0.2
/* Of all layers together, against an embedding of size 1. Much more would make the tokens of a deep
 * model alike, and send them all to the same experts. */
#define RESIDUAL_GAIN 1.5

typedef struct generator {
    union { /* first, so that its address is the generator's */
        vkmoe_weights layer;
        vkmoe_model_weights model;
    };
    vkmoe_generate_params params;
    void **allocations;
    uint32_t allocation_count;
    bool out_of_memory;
} generator;

/* Views of `first`'s shape, each one step further into the same memory. */
typedef struct pool {
    vkmoe_matrix first;
    size_t step_bytes, scale_step_bytes;
} pool;

static void *allocate(generator *maker, size_t count, size_t bytes) {
    void **list = realloc(maker->allocations, (maker->allocation_count + 1) * sizeof *list);
    if (list) maker->allocations = list;
    void *memory = list ? calloc(count, bytes) : NULL;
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
                          double gain, uint32_t views) {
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

static void make_experts(generator *maker, const vkmoe_expert_description *kind, uint32_t hidden,
                         uint32_t count, vkmoe_expert *experts) {
    const vkmoe_generate_params *params = &maker->params;
    const uint32_t width = kind->width;
    const pool gate =
        make_matrices(maker, kind->gate_format, width, hidden, params->gate_gain, count);
    const pool up = make_matrices(maker, kind->up_format, width, hidden, params->up_gain, count);
    const pool down =
        make_matrices(maker, kind->down_format, hidden, width, params->down_gain, count);
    pool gate_bias = {0}, up_bias = {0}, down_bias = {0};
    if (kind->biased) {
        gate_bias = make_vectors(maker, width, BIAS_SIZE * params->gate_gain, count);
        up_bias = make_vectors(maker, width, BIAS_SIZE * params->up_gain, count);
        down_bias = make_vectors(maker, hidden, BIAS_SIZE * params->down_gain, count);
    }
    for (uint32_t e = 0; e < count; e++)
        experts[e] = (vkmoe_expert){view(&gate, e),      view(&up, e),      view(&down, e),
                                    view(&gate_bias, e), view(&up_bias, e), view(&down_bias, e)};
}

/* Each row is the start of a fresh shuffle, so its experts differ. */
static void make_hash_table(generator *maker, vkmoe_weights *weights) {
    const vkmoe_description *layer = &weights->description;
    vkmoe_random random = next_stream(maker);
    int32_t *table = allocate(maker, (size_t)layer->hash_rows * layer->top_k, sizeof *table);
    if (!table) return;
    weights->hash_table = table;
    weights->hash_entry_bytes = sizeof *table;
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

static void make_routers(generator *maker, vkmoe_weights *const *layers, uint32_t count) {
    const vkmoe_description *layer = &layers[0]->description;
    const float gain = maker->params.router_gain;
    const pool router =
        make_matrices(maker, layer->router_format, layer->experts, layer->hidden, gain, count);
    pool bias = {0}, selection_bias = {0};
    if (layer->router_biased)
        bias = make_vectors(maker, layer->experts, ROUTER_BIAS_SIZE * gain, count);
    if (layer->selection_biased)
        selection_bias = make_vectors(maker, layer->experts, selection_bias_size(layer), count);
    for (uint32_t i = 0; i < count; i++) {
        layers[i]->router = view(&router, i);
        layers[i]->router_bias = view(&bias, i);
        layers[i]->selection_bias = view(&selection_bias, i);
        if (layer->hash_rows) make_hash_table(maker, layers[i]);
    }
}

/* Layers that already have their description, which is the same for all, share their pools. */
static void make_layers(generator *maker, vkmoe_weights *const *layers, uint32_t count) {
    const vkmoe_description *layer = &layers[0]->description;
    const uint32_t routed = count * layer->experts;
    make_routers(maker, layers, count);
    vkmoe_expert *experts = allocate(maker, routed + count, sizeof *experts);
    if (!experts) return;
    pool shared_gate = {0};
    if (!maker->params.router_only) {
        make_experts(maker, &layer->routed, layer->hidden, routed, experts);
        if (layer->shared.width)
            make_experts(maker, &layer->shared, layer->hidden, count, experts + routed);
        if (layer->shared_gated)
            shared_gate = make_matrices(maker, VKMOE_FORMAT_F32, 1, layer->hidden, 1, count);
    }
    for (uint32_t i = 0; i < count; i++) {
        layers[i]->experts = experts + (size_t)i * layer->experts;
        layers[i]->shared = experts[routed + i];
        layers[i]->shared_gate = view(&shared_gate, i);
    }
}

static void make_mlps(generator *maker, vkmoe_block_weights *blocks) {
    const vkmoe_architecture *m = &maker->model.architecture;
    for (uint32_t first = 0; first < m->layers; first++) {
        if (blocks[first].mlp.description.hidden) continue;
        vkmoe_weights *alike[VKMOE_MAX_LAYERS] = {&blocks[first].mlp};
        uint32_t count = 1;
        for (uint32_t i = first + 1; i < m->layers; i++)
            if (vkmoe_descriptions_equal(&m->blocks[first].mlp, &m->blocks[i].mlp))
                alike[count++] = &blocks[i].mlp;
        for (uint32_t i = 0; i < count; i++) alike[i]->description = m->blocks[first].mlp;
        make_layers(maker, alike, count);
    }
}

/* One projection of every layer, from a pool for each format. */
static void make_projections(generator *maker, vkmoe_projection projection,
                             vkmoe_block_weights *blocks) {
    const vkmoe_architecture *m = &maker->model.architecture;
    const vkmoe_projection_shape shape = vkmoe_projection_get_shape(m, projection);
    const uint32_t views = m->layers * shape.count;
    vkmoe_matrix *matrices = views ? allocate(maker, views, sizeof *matrices) : NULL;
    if (!matrices) return;
    const double gain = projection == VKMOE_PROJECTION_QUERY    ? QUERY_GAIN
                        : projection == VKMOE_PROJECTION_OUTPUT ? maker->params.down_gain
                                                                : 1;
    const uint32_t inputs = projection == VKMOE_PROJECTION_KEY_UP ? shape.rows : shape.columns;
    const pool biases = make_vectors(maker, shape.rows, BIAS_SIZE * gain, m->layers);
    pool pools[VKMOE_FORMAT_COUNT] = {0};
    for (uint32_t layer = 0; layer < m->layers; layer++) {
        const vkmoe_format format = m->blocks[layer].formats[projection];
        if (!pools[format].step_bytes)
            pools[format] =
                make_pool(maker, format, shape.rows, shape.columns, gain / sqrt(inputs), views);
        const uint32_t first = layer * shape.count;
        for (uint32_t i = first; i < first + shape.count; i++)
            matrices[i] = view(&pools[format], i);
        blocks[layer].projections[projection] = matrices + first;
        if (m->blocks[layer].biased[projection])
            blocks[layer].biases[projection] = view(&biases, layer);
    }
}

/* A length of 0 gives empty views. */
static pool make_norms(generator *maker, uint32_t length, uint32_t views) {
    if (!length) return (pool){0};
    const pool made = make_vectors(maker, length, NORM_SPREAD, views);
    float *values = (float *)made.first.data;
    for (size_t i = 0; values && i < length + (views - 1) * PLAIN_STEP_WEIGHTS; i++) values[i] += 1;
    return made;
}

static void make_model(generator *maker, const vkmoe_architecture *m) {
    vkmoe_model_weights *weights = &maker->model;
    vkmoe_block *copies = allocate(maker, m->layers, sizeof *copies);
    vkmoe_block_weights *blocks = allocate(maker, m->layers, sizeof *blocks);
    if (!copies || !blocks) return;
    weights->architecture = *m;
    weights->architecture.blocks = memcpy(copies, m->blocks, m->layers * sizeof *copies);
    weights->blocks = blocks;

    const double head_size = LOGIT_GAIN / sqrt(m->hidden);
    weights->embedding =
        make_pool(maker, m->embedding_format, m->vocabulary, m->hidden, m->tied ? head_size : 1, 1)
            .first;
    if (!m->tied)
        weights->head =
            make_pool(maker, m->head_format, m->vocabulary, m->hidden, head_size, 1).first;
    const vkmoe_attention *a = &m->attention;
    const pool norms = make_norms(maker, m->hidden, 2 * m->layers + 1);
    const pool query_norms = make_norms(maker, vkmoe_query_norm_size(a), m->layers);
    const pool key_norms = make_norms(maker, vkmoe_key_norm_size(a), m->layers);
    const pool sinks = a->sinks ? make_vectors(maker, a->heads, SINK_SIZE, m->layers) : (pool){0};
    for (uint32_t layer = 0; layer < m->layers; layer++)
        blocks[layer] = (vkmoe_block_weights){.attention_norm = view(&norms, 2 * layer),
                                              .mlp_norm = view(&norms, 2 * layer + 1),
                                              .query_norm = view(&query_norms, layer),
                                              .key_norm = view(&key_norms, layer),
                                              .sinks = view(&sinks, layer)};
    weights->final_norm = view(&norms, 2 * m->layers);
    for (vkmoe_projection i = 0; i < VKMOE_PROJECTION_COUNT; i++)
        make_projections(maker, i, blocks);
    make_mlps(maker, blocks);
}

static void release(generator *maker) {
    if (!maker) return;
    for (uint32_t i = 0; i < maker->allocation_count; i++) free(maker->allocations[i]);
    free(maker->allocations);
    free(maker);
}

/* Releases a generator that did not get all its memory. */
static vkmoe_status finish(generator *maker, vkmoe_error *error) {
    if (!maker->out_of_memory) return VKMOE_OK;
    release(maker);
    return VKMOE_FAIL_MEMORY(error);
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
    maker->layer.description = *description;
    maker->params = settled;
    make_layers(maker, (vkmoe_weights *[]){&maker->layer}, 1);
    VKMOE_TRY(finish(maker, error));
    *weights = &maker->layer;
    return VKMOE_OK;
}

void vkmoe_weights_destroy(vkmoe_weights *weights) { release((generator *)weights); }

vkmoe_status vkmoe_model_weights_generate(const vkmoe_architecture *architecture, uint64_t seed,
                                          vkmoe_model_weights **weights, vkmoe_error *error) {
    VKMOE_REQUIRE(weights, error);
    *weights = NULL;
    VKMOE_TRY(vkmoe_architecture_validate(architecture, error));
    generator *maker = calloc(1, sizeof *maker);
    if (!maker) return VKMOE_FAIL_MEMORY(error);
    maker->params =
        (vkmoe_generate_params){.seed = seed,
                                .router_gain = 1,
                                .gate_gain = 1,
                                .up_gain = 1,
                                .down_gain = (float)(RESIDUAL_GAIN / sqrt(architecture->layers))};
    make_model(maker, architecture);
    VKMOE_TRY(finish(maker, error));
    *weights = &maker->model;
    return VKMOE_OK;
}

void vkmoe_model_weights_destroy(vkmoe_model_weights *weights) { release((generator *)weights); }

/* A checkpoint, through to its decoded weights, the CPU reference and a segmented copy. */
#include "checkpoint/sources.h"
#include "fuzz.h"
#include "model/formats.h"
#include "model/view.h"

#include <vkmoe/reference.h>
#include <vkmoe/segment.h>

enum { MAX_LAYERS = 4, SMALL_WEIGHTS = 1 << 13 };

/* A view that strays into the next tensor is as wrong as one that leaves the file. */
static void expect_in_one_tensor(const vkmoe_store *store, const void *first, const uint8_t *end) {
    bool found = false;
    for (const vkmoe_tensor_file *file = store->files; file < store->files + store->file_count;
         file++)
        for (size_t i = 0; i < file->count; i++)
            found |= (uintptr_t)first >= (uintptr_t)file->tensors[i].data &&
                     (uintptr_t)end <= (uintptr_t)file->tensors[i].data + file->tensors[i].bytes;
    EXPECT(found);
}

static void check_matrix(const vkmoe_store *store, const vkmoe_matrix *matrix) {
    static float values[VKMOE_MAX_SIZE];
    if (!matrix->data) return;
    const uint32_t last = matrix->rows - 1;
    vkmoe_matrix_decode_row(matrix, 0, values);
    vkmoe_matrix_decode_row(matrix, last, values);
    const size_t stride = matrix->column_stride_bytes;
    const size_t row_bytes = (matrix->columns - 1) * stride +
                             vkmoe_row_bytes(matrix->format, stride ? 1 : matrix->columns);
    expect_in_one_tensor(store, matrix->data, vkmoe_matrix_row(matrix, last) + row_bytes);
    if (vkmoe_format_has_scales(matrix->format))
        expect_in_one_tensor(store, matrix->scales.data,
                             vkmoe_matrix_scale_row(matrix, last) + vkmoe_scale_row_bytes(matrix));
}

static void check_expert(const vkmoe_store *store, const vkmoe_expert *expert) {
    const vkmoe_matrix *all[] = {&expert->gate,      &expert->up,      &expert->down,
                                 &expert->gate_bias, &expert->up_bias, &expert->down_bias};
    for (size_t i = 0; i < VKMOE_COUNT(all); i++) check_matrix(store, all[i]);
}

static void run_reference(const vkmoe_weights *weights) {
    static float input[VKMOE_MAX_SIZE] = {1}, output[VKMOE_MAX_SIZE];
    const vkmoe_description *layer = &weights->description;
    const uint64_t width = (uint64_t)layer->top_k * layer->routed.width + layer->shared.width;
    if (width * layer->hidden > SMALL_WEIGHTS) return;
    const int32_t last_id = (int32_t)layer->hash_rows - 1;
    const vkmoe_batch batch = {1, .input = input, .token_ids = &last_id, .output = output};
    EXPECT(vkmoe_reference_run(weights, &batch, NULL) == VKMOE_OK);
}

static void check_weights(const vkmoe_store *store, const vkmoe_weights *weights) {
    /* A quantised router is expanded, and a dense layer's is made, behind the experts. */
    if (weights->router.data != weights->experts + weights->description.experts)
        check_matrix(store, &weights->router);
    check_matrix(store, &weights->router_bias);
    check_matrix(store, &weights->selection_bias);
    check_matrix(store, &weights->shared_gate);
    check_expert(store, &weights->shared);
    for (uint32_t i = 0; i < weights->description.experts; i++)
        check_expert(store, &weights->experts[i]);
    run_reference(weights);
}

/* Whether the first MoE layers are described, and where there are weights, have them. */
static bool check_layers(vkmoe_checkpoint *checkpoint) {
    const vkmoe_checkpoint_info *info = vkmoe_checkpoint_get_info(checkpoint);
    bool whole = true;
    for (uint32_t layer = 0, seen = 0; layer < info->layers && seen < MAX_LAYERS; layer++) {
        if (!vkmoe_checkpoint_is_moe(checkpoint, layer)) continue;
        seen++;
        vkmoe_error error;
        vkmoe_description description;
        const bool described = !vkmoe_checkpoint_describe(checkpoint, layer, &description, &error);
        if (described) EXPECT(vkmoe_description_validate(&description, NULL) == VKMOE_OK);
        const vkmoe_weights *weights;
        const bool loaded = !vkmoe_checkpoint_get_weights(checkpoint, layer, &weights, &error);
        EXPECT(described || !loaded);
        if (loaded) check_weights(&checkpoint->store, weights);
        whole &= info->has_weights ? loaded : described;
    }
    return whole;
}

static void check_block(const vkmoe_store *store, const vkmoe_architecture *architecture,
                        const vkmoe_block_weights *block) {
    const vkmoe_matrix *vectors[] = {&block->attention_norm, &block->mlp_norm, &block->query_norm,
                                     &block->key_norm, &block->sinks};
    for (size_t i = 0; i < VKMOE_COUNT(vectors); i++) check_matrix(store, vectors[i]);
    const vkmoe_matrix *values = block->projections[VKMOE_PROJECTION_VALUE_UP];
    for (vkmoe_projection i = 0; i < VKMOE_PROJECTION_COUNT; i++) {
        const vkmoe_matrix *all = block->projections[i];
        /* Keys that are stored with the values, and not as plain floats, are expanded. */
        if (i == VKMOE_PROJECTION_KEY_UP && all && all->format != values->format) continue;
        for (uint32_t j = 0; j < vkmoe_projection_get_shape(architecture, i).count; j++)
            check_matrix(store, &all[j]);
        check_matrix(store, &block->biases[i]);
    }
    check_weights(store, &block->mlp);
}

/* Whether the whole model is described, and where there are weights, has them. */
static bool check_whole(vkmoe_checkpoint *checkpoint) {
    vkmoe_error error;
    const vkmoe_architecture *m;
    const bool described = !vkmoe_checkpoint_describe_model(checkpoint, &m, &error);
    if (described) EXPECT(vkmoe_architecture_validate(m, NULL) == VKMOE_OK);
    const vkmoe_model_weights *weights;
    if (vkmoe_checkpoint_get_model(checkpoint, &weights, &error) != VKMOE_OK)
        return described && !vkmoe_checkpoint_get_info(checkpoint)->has_weights;
    EXPECT(described && m == &weights->architecture);
    const vkmoe_matrix *ends[] = {&weights->embedding, &weights->head, &weights->final_norm,
                                  &weights->rope_divisors};
    for (size_t i = 0; i < VKMOE_COUNT(ends); i++) check_matrix(&checkpoint->store, ends[i]);
    for (uint32_t layer = 0; layer < m->layers && layer < MAX_LAYERS; layer++)
        check_block(&checkpoint->store, m, &weights->blocks[layer]);
    static float logits[2 * SMALL_WEIGHTS];
    const int32_t ids[] = {0, (int32_t)m->vocabulary - 1};
    if ((uint64_t)m->vocabulary * m->hidden <= SMALL_WEIGHTS)
        EXPECT(vkmoe_reference_run_model(weights, ids, 2, logits, NULL) == VKMOE_OK);
    return true;
}

/* Whatever segmenting writes must open again. */
static void check_segmenting(vkmoe_checkpoint *checkpoint, uint32_t factor, uint32_t shared) {
    const char output[] = {(char)('0' + factor), '\0'};
    const vkmoe_segment_params params = {.output = output, .factor = factor, .shared = shared};
    vkmoe_segment_result result;
    vkmoe_error error;
    if (vkmoe_checkpoint_segment(checkpoint, &params, &result, &error) != VKMOE_OK) return;
    char *path = vkmoe_text_print("./%s.0.tmp/%s", output, result.file);
    vkmoe_checkpoint *copy;
    if (vkmoe_checkpoint_open(path, NULL, &copy, &error)) fprintf(stderr, "%s\n", error.message);
    EXPECT(copy && check_layers(copy));
    vkmoe_checkpoint_close(copy);
    free(path);
}

static bool add_up(void *sum, const vkmoe_key_value *value) {
    EXPECT(value->index < value->count);
    for (size_t i = 0; i < value->key_bytes; i++) *(size_t *)sum += (uint8_t)value->key[i];
    for (size_t i = 0; i < value->text_bytes; i++) *(size_t *)sum += (uint8_t)value->text[i];
    return true;
}

bool fuzz_model(const char *path) {
    vkmoe_gguf_visit_keys(path, add_up, &(size_t){0}, NULL);
    vkmoe_checkpoint *checkpoint;
    vkmoe_error error;
    if (vkmoe_checkpoint_open(path, NULL, &checkpoint, &error) != VKMOE_OK) return false;
    const bool has_layers = vkmoe_checkpoint_require_moe(checkpoint, NULL) == VKMOE_OK;
    const bool accepted = check_layers(checkpoint) && has_layers,
               is_whole = check_whole(checkpoint);
    check_segmenting(checkpoint, 2, 0);
    check_segmenting(checkpoint, 3, 2);
    vkmoe_checkpoint_close(checkpoint);
    return accepted || is_whole;
}

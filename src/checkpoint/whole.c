#include "checkpoint/whole.h"

#include "checkpoint/latent.h"
#include "checkpoint/layer.h"
#include "checkpoint/stack.h"
#include "model/architecture.h"

#include <stdlib.h>
#include <string.h>

typedef struct vkmoe_whole_layer {
    vkmoe_weights *mlp;
    vkmoe_matrix *matrices[VKMOE_PROJECTION_COUNT];
    uint16_t *keys; /* where they had to be expanded */
} vkmoe_whole_layer;

/* Where a model's tensors are. */
typedef struct source {
    const vkmoe_whole_names *names;
    const char *root;
    vkmoe_moe_block ends, head; /* the head stands outside the root */
    bool measured;              /* the tensors say what no key does */
} source;

static source find_source(vkmoe_moe_block block) {
    const bool is_gguf = !block.outline->config_path;
    const vkmoe_whole_names *names = is_gguf ? &vkmoe_gguf_names : &vkmoe_folder_names;
    const char *root = vkmoe_root_find(block.store, names->embedding);
    if (!root) root = is_gguf ? "" : "model.";
    block.layout = &names->dense;
    source from = {names, root, block, block, names->dense.measured};
    from.ends.prefix = vkmoe_name_expand(root, 0);
    if (vkmoe_text_ends_with(root, ".model."))
        memcpy(from.head.prefix.text, root, strlen(root) - strlen("model."));
    return from;
}

static vkmoe_moe_block layer_of(const source *from, uint32_t layer) {
    vkmoe_moe_block block = from->ends;
    block.layer = layer;
    vkmoe_block_place(&block, &from->names->dense, from->root);
    return block;
}

/* What follows the first `length` bytes of `start` in a name that begins with them, or else NULL.
 */
static const char *after(const char *name, const char *start, size_t length) {
    return name && strncmp(name, start, length) == 0 ? name + length : NULL;
}

/* False for an image encoder's tensors, for those that predict further tokens, and for the rotary
 * frequencies that old checkpoints store although the config gives them. */
static bool is_part(const source *from, const char *name) {
    const char *head = from->names->head, *block = from->names->dense.block;
    const char *outside = after(name, from->head.prefix.text, strlen(from->head.prefix.text));
    if (after(outside, head, strcspn(head, "."))) return true;
    const char *inside = after(name, from->root, strlen(from->root));
    if (!inside || after(inside, "mtp", 3) || vkmoe_text_ends_with(name, "rotary_emb.inv_freq"))
        return false;
    const char *number = after(inside, block, strcspn(block, "#"));
    return !number || strtoul(number, NULL, 10) < from->ends.outline->whole.architecture.layers;
}

bool vkmoe_whole_is_downloaded(vkmoe_moe_block block) {
    const source from = find_source(block);
    const vkmoe_tensor_file *checked = NULL;
    for (size_t i = 0; i < block.store->entry_count; i++) {
        const vkmoe_entry *entry = &block.store->entries[i];
        if (entry->file == checked || !is_part(&from, entry->name)) continue;
        if (!vkmoe_store_has_file(checked = entry->file)) return false;
    }
    return true;
}

static vkmoe_status check_all_taken(const source *from, vkmoe_error *error) {
    const vkmoe_store *store = from->ends.store;
    for (const vkmoe_entry *at = store->entries; at < store->entries + store->entry_count; at++)
        if (!at->taken && is_part(from, at->name))
            return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                              "%s: the model has an unknown tensor, %.200s, and would compute "
                              "something else without it; either its settings do not match its "
                              "weights, or it is a variant of %s that vkmoe does not support",
                              at->file->path, at->name, from->ends.outline->family->name);
    return VKMOE_OK;
}

static vkmoe_status read_matrix(const vkmoe_moe_block *block, const char *name, uint32_t rows,
                                uint32_t columns, vkmoe_matrix *matrix, vkmoe_error *error) {
    vkmoe_stack stack;
    VKMOE_TRY(vkmoe_stack_read(block, name, (vkmoe_stack_shape){0, rows, columns}, &stack, error));
    *matrix = stack.first;
    return VKMOE_OK;
}

/* A vector of length 0 is one that the model does not have. */
static vkmoe_status read_vector(const vkmoe_moe_block *block, const char *name, uint32_t length,
                                vkmoe_matrix *vector, vkmoe_error *error) {
    return length ? vkmoe_stack_read_vector(block, name, length, vector, error) : VKMOE_OK;
}

/* A head that is there counts although the config ties it, as in transformers. */
static vkmoe_status read_ends(const source *from, vkmoe_model_weights *weights,
                              vkmoe_error *error) {
    const vkmoe_whole_names *names = from->names;
    const vkmoe_moe_block *ends = &from->ends;
    vkmoe_architecture *m = &weights->architecture;
    VKMOE_TRY(
        read_matrix(ends, names->embedding, m->vocabulary, m->hidden, &weights->embedding, error));
    m->tied &= !vkmoe_block_has(&from->head, names->head);
    weights->head = weights->embedding;
    if (!m->tied)
        VKMOE_TRY(
            read_matrix(&from->head, names->head, m->vocabulary, m->hidden, &weights->head, error));
    m->embedding_format = weights->embedding.format;
    m->head_format = weights->head.format;
    if (names->rope_divisors && vkmoe_block_has(ends, names->rope_divisors))
        VKMOE_TRY(read_vector(ends, names->rope_divisors, m->attention.rope.size / 2,
                              &weights->rope_divisors, error));
    return read_vector(ends, names->final_norm, m->hidden, &weights->final_norm, error);
}

static vkmoe_status read_projection(const source *from, const vkmoe_moe_block *block,
                                    vkmoe_projection projection, vkmoe_whole *whole,
                                    vkmoe_error *error) {
    const vkmoe_architecture *m = &whole->weights.architecture;
    const vkmoe_projection_shape shape = vkmoe_projection_get_shape(m, projection);
    const bool is_latent =
        projection == VKMOE_PROJECTION_QUERY ? m->attention.query_rank : m->attention.latent;
    const char *name = from->names->kinds[is_latent].projections[projection];
    vkmoe_stack stack;
    const vkmoe_stack_shape stored = {shape.count > 1 ? shape.count : 0, shape.rows, shape.columns};
    VKMOE_TRY(vkmoe_stack_read(block, name, stored, &stack, error));
    for (uint32_t i = 0; i < shape.count; i++)
        whole->owned[block->layer].matrices[projection][i] = vkmoe_stack_matrix(&stack, i);
    vkmoe_block *described = &whole->blocks[block->layer];
    described->formats[projection] = stack.first.format;
    const vkmoe_name bias = vkmoe_name_bias(name);
    if (from->measured && projection != VKMOE_PROJECTION_KEY_UP &&
        projection != VKMOE_PROJECTION_VALUE_UP)
        described->biased[projection] = vkmoe_block_has(block, bias.text);
    return read_vector(block, bias.text, described->biased[projection] ? shape.rows : 0,
                       &whole->views[block->layer].biases[projection], error);
}

static vkmoe_status read_expansions(const source *from, const vkmoe_moe_block *block,
                                    vkmoe_whole *whole, vkmoe_error *error) {
    const vkmoe_attention *a = &whole->weights.architecture.attention;
    const uint32_t rows = a->heads * (a->key_size - a->rope.size + a->value_size);
    vkmoe_matrix both, *const *matrices = whole->owned[block->layer].matrices;
    VKMOE_TRY(read_matrix(block, from->names->expansions, rows, a->latent, &both, error));
    vkmoe_latent_split(a, both, matrices[VKMOE_PROJECTION_KEY_UP],
                       matrices[VKMOE_PROJECTION_VALUE_UP]);
    vkmoe_format *formats = whole->blocks[block->layer].formats;
    formats[VKMOE_PROJECTION_KEY_UP] = vkmoe_latent_key_format(both.format);
    formats[VKMOE_PROJECTION_VALUE_UP] = both.format;
    return VKMOE_OK;
}

static vkmoe_status read_projections(const source *from, const vkmoe_moe_block *block,
                                     vkmoe_whole *whole, vkmoe_error *error) {
    const vkmoe_architecture *m = &whole->weights.architecture;
    const char *keys = from->names->kinds[1].projections[VKMOE_PROJECTION_KEY_UP];
    const bool fused = m->attention.latent && !(keys && vkmoe_block_has(block, keys));
    for (vkmoe_projection i = 0; i < VKMOE_PROJECTION_COUNT; i++) {
        const uint32_t count = vkmoe_projection_get_shape(m, i).count;
        if (!count) continue;
        vkmoe_matrix *matrices = calloc(count, sizeof *matrices);
        if (!matrices) return VKMOE_FAIL_MEMORY(error);
        whole->views[block->layer].projections[i] = whole->owned[block->layer].matrices[i] =
            matrices;
        if (!fused || (i != VKMOE_PROJECTION_KEY_UP && i != VKMOE_PROJECTION_VALUE_UP))
            VKMOE_TRY(read_projection(from, block, i, whole, error));
    }
    return fused ? read_expansions(from, block, whole, error) : VKMOE_OK;
}

static vkmoe_status read_attention(const source *from, uint32_t layer, vkmoe_whole *whole,
                                   vkmoe_error *error) {
    const vkmoe_whole_names *names = from->names;
    const vkmoe_moe_block block = layer_of(from, layer);
    const vkmoe_attention *a = &whole->weights.architecture.attention;
    const uint32_t hidden = whole->weights.architecture.hidden;
    const bool is_post = block.outline->family->whole_traits & VKMOE_WHOLE_POST_NORM;
    vkmoe_block_weights *views = &whole->views[layer];
    const struct {
        const char *name;
        uint32_t length;
        vkmoe_matrix *view;
    } vectors[] = {
        {names->attention_norm, hidden, &views->attention_norm},
        {is_post ? names->post_norm : names->mlp_norm, hidden, &views->mlp_norm},
        {names->kinds[a->latent != 0].query_norm, vkmoe_query_norm_size(a), &views->query_norm},
        {names->kinds[a->latent != 0].key_norm, vkmoe_key_norm_size(a), &views->key_norm},
        {names->sinks, a->sinks ? a->heads : 0, &views->sinks}};
    for (size_t i = 0; i < VKMOE_COUNT(vectors); i++)
        VKMOE_TRY(read_vector(&block, vectors[i].name, vectors[i].length, vectors[i].view, error));
    return read_projections(from, &block, whole, error);
}

vkmoe_description vkmoe_whole_scale_mlp(const vkmoe_architecture *architecture,
                                        vkmoe_description mlp) {
    mlp.scale *= architecture->attention.output_scale;
    return mlp;
}

static vkmoe_status read_mlp(const source *from, uint32_t layer, vkmoe_whole *whole,
                             vkmoe_error *error) {
    vkmoe_moe_block block = layer_of(from, layer);
    vkmoe_weights **mlp = &whole->owned[layer].mlp;
    if (block.outline->layers[layer].experts) VKMOE_TRY(vkmoe_block_locate(&block, error));
    VKMOE_TRY(vkmoe_block_read(&block, mlp, error));
    (*mlp)->description = vkmoe_whole_scale_mlp(&whole->weights.architecture, (*mlp)->description);
    whole->views[layer].mlp = **mlp;
    whole->blocks[layer] = block.outline->whole.blocks[layer];
    whole->blocks[layer].mlp = (*mlp)->description;
    return VKMOE_OK;
}

static vkmoe_status measure(const source *from, vkmoe_architecture *m, vkmoe_error *error) {
    const vkmoe_tensor *embedding;
    VKMOE_TRY(vkmoe_block_take(&from->ends, from->names->embedding, &embedding, error));
    const uint64_t rows = embedding->shape.sizes[0];
    if (embedding->shape.rank != 2 || rows < 1 || rows > VKMOE_MAX_VOCABULARY)
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, embedding, "[1 to %u, %u]",
                                 VKMOE_MAX_VOCABULARY, m->hidden);
    m->vocabulary = (uint32_t)rows;
    const vkmoe_moe_block first = layer_of(from, 0);
    if ((first.outline->family->whole_traits & VKMOE_WHOLE_GLM) &&
        vkmoe_block_has(&first, from->names->kinds[0].query_norm))
        m->attention.head_norm = VKMOE_HEAD_NORM_EACH;
    return VKMOE_OK;
}

vkmoe_status vkmoe_whole_validate(const char *path, const vkmoe_architecture *architecture,
                                  vkmoe_error *error) {
    if (vkmoe_architecture_validate(architecture, error) == VKMOE_OK) return VKMOE_OK;
    return vkmoe_file_blame(path, VKMOE_ERROR_UNSUPPORTED, error);
}

static vkmoe_status read_model(const source *from, vkmoe_whole *whole, vkmoe_error *error) {
    vkmoe_architecture *m = &whole->weights.architecture;
    *m = from->ends.outline->whole.architecture;
    m->blocks = whole->blocks = calloc(m->layers, sizeof *whole->blocks);
    whole->weights.blocks = whole->views = calloc(m->layers, sizeof *whole->views);
    whole->owned = calloc(m->layers, sizeof *whole->owned);
    if (!whole->blocks || !whole->views || !whole->owned) return VKMOE_FAIL_MEMORY(error);
    if (from->measured) VKMOE_TRY(measure(from, m, error));
    for (uint32_t layer = 0; layer < m->layers; layer++)
        VKMOE_TRY(read_mlp(from, layer, whole, error));
    /* This bounds every size that the other views are computed from. */
    VKMOE_TRY(vkmoe_whole_validate(from->ends.path, m, error));
    VKMOE_TRY(read_ends(from, &whole->weights, error));
    for (uint32_t layer = 0; layer < m->layers; layer++)
        VKMOE_TRY(read_attention(from, layer, whole, error));
    return check_all_taken(from, error);
}

vkmoe_status vkmoe_whole_read(vkmoe_moe_block block, vkmoe_whole **whole, vkmoe_error *error) {
    vkmoe_whole *read = calloc(1, sizeof *read);
    if (!read) return VKMOE_FAIL_MEMORY(error);
    for (size_t i = 0; i < block.store->entry_count; i++) block.store->entries[i].taken = false;
    const source from = find_source(block);
    const vkmoe_status status = read_model(&from, read, error);
    if (status == VKMOE_OK) *whole = read;
    else vkmoe_whole_free(read);
    return status;
}

vkmoe_status vkmoe_whole_finish(vkmoe_whole *whole, vkmoe_error *error) {
    const vkmoe_architecture *m = &whole->weights.architecture;
    for (uint32_t layer = 0; m->attention.latent && layer < m->layers; layer++) {
        vkmoe_whole_layer *owned = &whole->owned[layer];
        vkmoe_matrix *keys = owned->matrices[VKMOE_PROJECTION_KEY_UP];
        if (keys->format != m->blocks[layer].formats[VKMOE_PROJECTION_KEY_UP])
            VKMOE_TRY(vkmoe_latent_expand(keys, m->attention.heads, &owned->keys, error));
    }
    whole->finished =
        whole->finished || vkmoe_model_weights_validate(&whole->weights, error) == VKMOE_OK;
    return whole->finished ? VKMOE_OK : VKMOE_ERROR_FILE;
}

void vkmoe_whole_free(vkmoe_whole *whole) {
    if (!whole) return;
    for (uint32_t layer = 0; whole->owned && layer < whole->weights.architecture.layers; layer++) {
        vkmoe_whole_layer *owned = &whole->owned[layer];
        for (size_t i = 0; i < VKMOE_PROJECTION_COUNT; i++) free(owned->matrices[i]);
        free(owned->mlp);
        free(owned->keys);
    }
    free(whole->owned);
    free(whole->views);
    free(whole->blocks);
    free(whole);
}

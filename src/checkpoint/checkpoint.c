#include "checkpoint/gguf.h"
#include "checkpoint/layer.h"
#include "checkpoint/sources.h"
#include "checkpoint/whole.h"
#include "model/validate.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A download may have lost its extension, as the blobs of the hub's cache and of Ollama have. */
static vkmoe_status spot_gguf(const char *path, bool *is_gguf, vkmoe_error *error) {
    vkmoe_bytes bytes;
    if (vkmoe_platform_classify(path) != VKMOE_PATH_FILE) return VKMOE_OK;
    *is_gguf = vkmoe_text_ends_with(path, ".gguf");
    if (*is_gguf) return VKMOE_OK;
    if (!vkmoe_platform_map(path, &bytes))
        return vkmoe_file_blame(path, vkmoe_file_fail("read", error), error);
    *is_gguf = vkmoe_bytes_start_with(bytes, VKMOE_GGUF_MAGIC);
    vkmoe_platform_unmap(bytes);
    return VKMOE_OK;
}

/* The number of layers if there is none. */
static uint32_t next_moe_layer(const vkmoe_checkpoint *checkpoint, uint32_t layer) {
    while (layer < checkpoint->outline.info.layers && !vkmoe_checkpoint_is_moe(checkpoint, layer))
        layer++;
    return layer;
}

vkmoe_status vkmoe_checkpoint_require_moe(const vkmoe_checkpoint *checkpoint, vkmoe_error *error) {
    const uint32_t layers = checkpoint->outline.info.layers;
    if (next_moe_layer(checkpoint, 0) < layers) return VKMOE_OK;
    return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                      "%s: this is a dense model: none of its %u layers has experts",
                      checkpoint->path, layers);
}

static vkmoe_status open_source(vkmoe_checkpoint *checkpoint, const char *path,
                                vkmoe_error *error) {
    vkmoe_store *store = &checkpoint->store;
    vkmoe_checkpoint_info *info = &checkpoint->outline.info;
    checkpoint->path = vkmoe_text_print("%s", path);
    if (!checkpoint->path) return VKMOE_FAIL_MEMORY(error);
    if (vkmoe_platform_classify(path) == VKMOE_PATH_ABSENT)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE,
                          "%s: %s; give a downloaded Hugging Face folder or a .gguf file", path,
                          strerror(errno));
    bool is_gguf = false;
    VKMOE_TRY(spot_gguf(path, &is_gguf, error));
    VKMOE_TRY(
        (is_gguf ? vkmoe_gguf_open : vkmoe_folder_open)(path, store, &checkpoint->outline, error));
    VKMOE_TRY(vkmoe_store_watch(store, checkpoint->outline.config_path, error));
    for (size_t i = 0; i < store->file_count && !info->has_weights; i++)
        info->has_weights = vkmoe_store_has_file(&store->files[i]);
    checkpoint->weights = calloc(info->layers, sizeof(vkmoe_weights *));
    return checkpoint->weights ? VKMOE_OK : VKMOE_FAIL_MEMORY(error);
}

vkmoe_status vkmoe_checkpoint_open(const char *path, const vkmoe_checkpoint_params *params,
                                   vkmoe_checkpoint **checkpoint, vkmoe_error *error) {
    VKMOE_REQUIRE(checkpoint, error);
    *checkpoint = NULL;
    VKMOE_REQUIRE(path, error);
    if (params &&
        (params->groups_kept > params->groups || (params->groups && !params->groups_kept)))
        return VKMOE_REFUSE(error, "groups_kept is %u, but must be from 1 to groups, which is %u",
                            params->groups_kept, params->groups);
    if (params) VKMOE_TRY(vkmoe_extensions_validate("params", params->next, error));
    vkmoe_checkpoint *opened = calloc(1, sizeof *opened);
    if (!opened) return VKMOE_FAIL_MEMORY(error);
    if (params) opened->outline.params = *params;
    const vkmoe_status status = open_source(opened, path, error);
    if (status == VKMOE_OK) *checkpoint = opened;
    else vkmoe_checkpoint_close(opened);
    return status;
}

void vkmoe_checkpoint_close(vkmoe_checkpoint *checkpoint) {
    if (!checkpoint) return;
    for (uint32_t i = 0; checkpoint->weights && i < checkpoint->outline.info.layers; i++)
        free(checkpoint->weights[i]);
    free(checkpoint->weights);
    vkmoe_whole_free(checkpoint->whole);
    free(checkpoint->outline.layers);
    free(checkpoint->outline.whole.blocks);
    free(checkpoint->outline.config_path);
    vkmoe_store_close(&checkpoint->store);
    free(checkpoint->path);
    free(checkpoint);
}

const vkmoe_checkpoint_info *vkmoe_checkpoint_get_info(const vkmoe_checkpoint *checkpoint) {
    return checkpoint ? &checkpoint->outline.info : NULL;
}

bool vkmoe_checkpoint_is_moe(const vkmoe_checkpoint *checkpoint, uint32_t layer) {
    return checkpoint && layer < checkpoint->outline.info.layers &&
           checkpoint->outline.layers[layer].experts;
}

static vkmoe_moe_block block_of(vkmoe_checkpoint *checkpoint, uint32_t layer) {
    return (vkmoe_moe_block){checkpoint->path, &checkpoint->store, &checkpoint->outline,
                             .layer = layer};
}

/* Checks the arguments that both calls on a layer have. The block is not yet located. */
static vkmoe_status choose_block(vkmoe_checkpoint *checkpoint, uint32_t layer,
                                 vkmoe_moe_block *block, vkmoe_error *error) {
    VKMOE_REQUIRE(checkpoint, error);
    VKMOE_TRY(vkmoe_checkpoint_require_moe(checkpoint, error));
    const uint32_t layers = checkpoint->outline.info.layers;
    if (layer >= layers)
        return VKMOE_REFUSE(error, "%s: there is no layer %u; the model has layers 0 to %u",
                            checkpoint->path, layer, layers - 1);
    if (!vkmoe_checkpoint_is_moe(checkpoint, layer))
        return VKMOE_REFUSE(error,
                            "%s: layer %u is dense and has no experts; the first MoE layer is %u",
                            checkpoint->path, layer, next_moe_layer(checkpoint, 0));
    *block = block_of(checkpoint, layer);
    return VKMOE_OK;
}

vkmoe_status vkmoe_checkpoint_describe(vkmoe_checkpoint *checkpoint, uint32_t layer,
                                       vkmoe_description *description, vkmoe_error *error) {
    VKMOE_REQUIRE(description, error);
    vkmoe_moe_block block;
    VKMOE_TRY(choose_block(checkpoint, layer, &block, error));
    const bool has_weights = checkpoint->outline.info.has_weights;
    /* An index says how the weights are laid out, even without its shards. */
    const vkmoe_status located =
        checkpoint->store.file_count ? vkmoe_block_locate(&block, error) : VKMOE_ERROR_FILE;
    if (has_weights || located == VKMOE_ERROR_UNSUPPORTED) VKMOE_TRY(located);
    if (!has_weights || !vkmoe_block_is_downloaded(&block)) {
        if (located == VKMOE_OK) VKMOE_TRY(vkmoe_block_check_names(&block, error));
        *description = checkpoint->outline.layers[layer];
        return vkmoe_block_settle(&block, description, error);
    }
    vkmoe_weights *weights;
    VKMOE_TRY(vkmoe_block_read(&block, &weights, error));
    *description = weights->description;
    free(weights);
    return VKMOE_OK;
}

static vkmoe_status load(vkmoe_moe_block *block, vkmoe_weights **weights, vkmoe_error *error) {
    if (!block->store->file_count) return vkmoe_folder_fail_weights(block->path, error);
    VKMOE_TRY(vkmoe_block_locate(block, error));
    VKMOE_TRY(vkmoe_block_read(block, weights, error));
    if (vkmoe_weights_validate(*weights, error) == VKMOE_OK) return VKMOE_OK;
    free(*weights);
    *weights = NULL;
    vkmoe_error_prefix(error, "%s: layer %u", block->path, block->layer);
    return VKMOE_ERROR_FILE;
}

vkmoe_status vkmoe_checkpoint_get_weights(vkmoe_checkpoint *checkpoint, uint32_t layer,
                                          const vkmoe_weights **weights, vkmoe_error *error) {
    VKMOE_REQUIRE(weights, error);
    vkmoe_moe_block block;
    VKMOE_TRY(choose_block(checkpoint, layer, &block, error));
    vkmoe_weights **kept = &checkpoint->weights[layer];
    const vkmoe_status status = *kept ? VKMOE_OK : load(&block, kept, error);
    VKMOE_TRY(vkmoe_store_check(&checkpoint->store, status, error));
    *weights = checkpoint->weights[layer];
    return VKMOE_OK;
}

static vkmoe_status check_whole_keys(const vkmoe_checkpoint *checkpoint, vkmoe_error *error) {
    VKMOE_REQUIRE(checkpoint, error);
    const vkmoe_outline *outline = &checkpoint->outline;
    if (outline->whole.status == VKMOE_OK) return VKMOE_OK;
    return VKMOE_FAIL(error, outline->whole.status, "%s: %s",
                      outline->config_path ? outline->config_path : checkpoint->path,
                      outline->whole.problem.message);
}

/* Completes the outline's architecture, for a model whose weights are not all there. */
static vkmoe_status imply_whole(vkmoe_checkpoint *checkpoint, vkmoe_error *error) {
    vkmoe_whole_outline *whole = &checkpoint->outline.whole;
    for (uint32_t layer = 0; layer < whole->architecture.layers; layer++) {
        const vkmoe_moe_block block = block_of(checkpoint, layer);
        vkmoe_description mlp = vkmoe_outline_describe(block.outline, layer);
        VKMOE_TRY(vkmoe_checkpoint_is_moe(checkpoint, layer)
                      ? vkmoe_checkpoint_describe(checkpoint, layer, &mlp, error)
                      : vkmoe_block_settle(&block, &mlp, error));
        whole->blocks[layer].mlp = vkmoe_whole_scale_mlp(&whole->architecture, mlp);
    }
    return vkmoe_whole_validate(checkpoint->path, &whole->architecture, error);
}

static vkmoe_status read_whole(vkmoe_checkpoint *checkpoint, vkmoe_error *error) {
    return checkpoint->whole ? VKMOE_OK
                             : vkmoe_whole_read(block_of(checkpoint, 0), &checkpoint->whole, error);
}

vkmoe_status vkmoe_checkpoint_describe_model(vkmoe_checkpoint *checkpoint,
                                             const vkmoe_architecture **architecture,
                                             vkmoe_error *error) {
    VKMOE_REQUIRE(architecture, error);
    VKMOE_TRY(check_whole_keys(checkpoint, error));
    const bool is_there =
        checkpoint->outline.info.has_weights && vkmoe_whole_is_downloaded(block_of(checkpoint, 0));
    VKMOE_TRY((is_there ? read_whole : imply_whole)(checkpoint, error));
    *architecture = is_there ? &checkpoint->whole->weights.architecture
                             : &checkpoint->outline.whole.architecture;
    return VKMOE_OK;
}

vkmoe_status vkmoe_checkpoint_get_model(vkmoe_checkpoint *checkpoint,
                                        const vkmoe_model_weights **weights, vkmoe_error *error) {
    VKMOE_REQUIRE(weights, error);
    VKMOE_TRY(check_whole_keys(checkpoint, error));
    if (!checkpoint->store.file_count) return vkmoe_folder_fail_weights(checkpoint->path, error);
    vkmoe_status status = read_whole(checkpoint, error);
    if (status == VKMOE_OK)
        status =
            vkmoe_file_blame(checkpoint->path, vkmoe_whole_finish(checkpoint->whole, error), error);
    VKMOE_TRY(vkmoe_store_check(&checkpoint->store, status, error));
    *weights = &checkpoint->whole->weights;
    return VKMOE_OK;
}

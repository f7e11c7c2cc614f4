/* Segmenting a checkpoint: a recipe is made for every tensor, and only then is anything written. */
#include "checkpoint/layer.h"
#include "lab/segment/block_steps.h"
#include "lab/segment/new_folder.h"
#include "lab/segment/writers.h"
#include "model/validate.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PREFIX_BYTES = 60 }; /* leaves room in a vkmoe_name for any name within a block */

static vkmoe_status cut_layer(vkmoe_segmenter *job, const vkmoe_moe_block *block,
                              const vkmoe_weights *weights, vkmoe_description *after,
                              vkmoe_error *error) {
    if (vkmoe_weights_validate(weights, error) != VKMOE_OK) return VKMOE_ERROR_FILE;
    VKMOE_TRY(vkmoe_segment_describe(job, block, &weights->description, after, error));
    VKMOE_TRY(vkmoe_segment_cut(job, block, &weights->description, after, error));
    if (vkmoe_description_validate(after, error) == VKMOE_OK) return VKMOE_OK;
    vkmoe_error_prefix(error, "the result would not be valid");
    return VKMOE_ERROR_ARGUMENT;
}

static vkmoe_status cut_block(vkmoe_segmenter *job, const vkmoe_moe_block *block,
                              vkmoe_description *before, vkmoe_description *after,
                              vkmoe_error *error) {
    vkmoe_weights *weights;
    VKMOE_TRY(vkmoe_block_read(block, &weights, error));
    *before = weights->description;
    const vkmoe_status status = cut_layer(job, block, weights, after, error);
    free(weights);
    job->result->blocks++;
    return vkmoe_file_blame(block->path, status, error);
}

/* The length of the block's prefix if `name` is that of a router in this layout, or else 0. */
static size_t router_prefix(const vkmoe_layout *layout, const char *name) {
    char ending[sizeof(vkmoe_name)];
    snprintf(ending, sizeof ending, "%s%s", strchr(layout->block, '#') + 1, layout->router);
    const size_t length = strlen(name);
    if (length < strlen(ending) || strcmp(name + length - strlen(ending), ending) != 0) return 0;
    return length - strlen(layout->router);
}

/* A block that is no layer, as for multi-token prediction, has the rules of the last layer. */
static vkmoe_status cut_extra_block(vkmoe_segmenter *job, vkmoe_moe_block last,
                                    const vkmoe_layout *layout, const char *router,
                                    vkmoe_error *error) {
    const size_t length = router_prefix(layout, router);
    if (!length) return VKMOE_OK;
    if (length > MAX_PREFIX_BYTES)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "%s: the MoE block of %s has a name of more than %d bytes", last.path,
                          router, MAX_PREFIX_BYTES);
    vkmoe_outline outline = *last.outline;
    vkmoe_description rules = outline.layers[last.layer], before;
    if (outline.draft_experts) rules.experts = outline.draft_experts;
    if (outline.draft_top_k) rules.top_k = outline.draft_top_k;
    outline.layers = &rules;
    vkmoe_moe_block block = {last.path, last.store, &outline, .layout = layout};
    memcpy(block.prefix.text, router, length);
    rules.hash_rows = layout->hash_table && vkmoe_block_has(&block, layout->hash_table);
    return cut_block(job, &block, &before, &job->draft, error);
}

/* Cuts every MoE block, all of which follow the one config, and sets the result's descriptions. */
static vkmoe_status cut_blocks(vkmoe_segmenter *job, vkmoe_error *error) {
    vkmoe_checkpoint *checkpoint = job->checkpoint;
    vkmoe_store *store = &checkpoint->store;
    vkmoe_moe_block block = {checkpoint->path, store, .outline = &checkpoint->outline};
    for (uint32_t layer = 0; layer < checkpoint->outline.info.layers; layer++) {
        if (!vkmoe_checkpoint_is_moe(checkpoint, layer)) continue;
        block.layer = layer;
        VKMOE_TRY(vkmoe_block_locate(&block, error));
        VKMOE_TRY(cut_block(job, &block, &job->result->before, &job->result->after, error));
    }
    const vkmoe_family *family = checkpoint->outline.family;
    for (size_t i = 0; i < store->entry_count; i++)
        for (size_t j = 0; j < VKMOE_COUNT(family->layouts) && family->layouts[j]; j++)
            if (!job->replaced[i])
                VKMOE_TRY(
                    cut_extra_block(job, block, family->layouts[j], store->entries[i].name, error));
    return VKMOE_OK;
}

static vkmoe_status check_request(const vkmoe_checkpoint *checkpoint,
                                  const vkmoe_segment_params *params, vkmoe_error *error) {
    VKMOE_REQUIRE(params->output, error);
    VKMOE_TRY(vkmoe_extensions_validate("params", params->next, error));
    if (params->factor < (params->shared ? 1 : 2) || params->factor > VKMOE_MAX_EXPERTS)
        return VKMOE_REFUSE(error,
                            "the factor is %u, but must be from 2 to %u, or 1 with shared experts",
                            params->factor, VKMOE_MAX_EXPERTS);
    VKMOE_TRY(vkmoe_checkpoint_require_moe(checkpoint, error));
    const vkmoe_outline *outline = &checkpoint->outline;
    if (outline->params.groups &&
        (outline->config_path || !(outline->family->traits & VKMOE_FAMILY_GROUPS)))
        return VKMOE_REFUSE(error,
                            "%s: a group limit can be given only for a GGUF whose architecture has "
                            "keys to store it",
                            checkpoint->path);
    if (!checkpoint->store.file_count) return vkmoe_folder_fail_weights(checkpoint->path, error);
    return VKMOE_OK;
}

static vkmoe_status make_recipes(vkmoe_segmenter *job, vkmoe_error *error) {
    job->replaced = calloc(job->checkpoint->store.entry_count + 1, sizeof *job->replaced);
    if (!job->replaced) return VKMOE_FAIL_MEMORY(error);
    VKMOE_TRY(cut_blocks(job, error));
    vkmoe_segment_explain(job);
    return vkmoe_segmenter_finish(job, error);
}

static vkmoe_status write_files(const vkmoe_segmenter *job, const char *folder,
                                vkmoe_error *error) {
    vkmoe_stream stream = {job, folder, .error = error};
    if (!job->checkpoint->outline.config_path) return vkmoe_write_gguf(&stream);
    VKMOE_TRY(vkmoe_write_side_files(&stream));
    VKMOE_TRY(vkmoe_write_config(&stream));
    return vkmoe_write_weights(&stream);
}

vkmoe_status vkmoe_checkpoint_segment(vkmoe_checkpoint *checkpoint,
                                      const vkmoe_segment_params *params,
                                      vkmoe_segment_result *result, vkmoe_error *error) {
    VKMOE_REQUIRE(checkpoint, error);
    VKMOE_REQUIRE(params, error);
    VKMOE_REQUIRE(result, error);
    *result = (vkmoe_segment_result){0};
    VKMOE_TRY(check_request(checkpoint, params, error));

    vkmoe_segmenter job = {checkpoint, params, .result = result};
    vkmoe_new_folder made = {0};
    vkmoe_status status =
        vkmoe_new_folder_choose(&made, params->output, checkpoint->outline.config_path, error);
    if (status == VKMOE_OK) status = make_recipes(&job, error);
    status = vkmoe_store_check(&checkpoint->store, status, error);
    if (status == VKMOE_OK) status = vkmoe_new_folder_open(&made, error);
    if (status == VKMOE_OK) status = write_files(&job, made.path, error);
    status = vkmoe_store_check(&checkpoint->store, status, error);
    vkmoe_segmenter_release(&job);
    return vkmoe_new_folder_close(&made, status, error);
}

#include "lab/segment/staging.h"
#include "lab/segment/stream.h"
#include "model/validate.h"

#include <stdlib.h>

static vkmoe_status check_request(const vkmoe_checkpoint *checkpoint,
                                  const vkmoe_segment_params *params, vkmoe_error *error) {
    VKMOE_REQUIRE(params->output, error);
    VKMOE_TRY(vkmoe_extensions_validate("params", params->next, error));
    if (params->factor < (params->shared ? 1 : 2) || params->factor > VKMOE_MAX_EXPERTS)
        return VKMOE_REFUSE(error,
                            "the factor is %u, but must be from 2 to %u, or 1 with shared experts",
                            params->factor, VKMOE_MAX_EXPERTS);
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

static vkmoe_status choose_output(const vkmoe_plan *plan, vkmoe_staging *staging,
                                  vkmoe_error *error) {
    const char *config = plan->checkpoint->outline.config_path;
    char *folder = config ? vkmoe_folder_sibling(config, ".") : NULL;
    if (config && !folder) return VKMOE_FAIL_MEMORY(error);
    const vkmoe_status status = vkmoe_staging_choose(staging, plan->params->output, folder, error);
    free(folder);
    return status;
}

static vkmoe_status make_plan(vkmoe_plan *plan, vkmoe_error *error) {
    plan->replaced = calloc(plan->checkpoint->store.entry_count + 1, sizeof *plan->replaced);
    if (!plan->replaced) return VKMOE_FAIL_MEMORY(error);
    VKMOE_TRY(vkmoe_plan_blocks(plan, error));
    vkmoe_plan_explain(plan);
    return vkmoe_plan_finish(plan, error);
}

static vkmoe_status write_files(const vkmoe_plan *plan, const char *folder, vkmoe_error *error) {
    vkmoe_stream stream = {plan, folder, .error = error};
    if (!plan->checkpoint->outline.config_path) return vkmoe_write_gguf(&stream);
    VKMOE_TRY(vkmoe_write_side_files(&stream));
    VKMOE_TRY(vkmoe_write_config(&stream));
    return vkmoe_write_safetensors(&stream);
}

vkmoe_status vkmoe_checkpoint_segment(vkmoe_checkpoint *checkpoint,
                                      const vkmoe_segment_params *params,
                                      vkmoe_segment_result *result, vkmoe_error *error) {
    VKMOE_REQUIRE(checkpoint, error);
    VKMOE_REQUIRE(params, error);
    VKMOE_REQUIRE(result, error);
    *result = (vkmoe_segment_result){0};
    VKMOE_TRY(check_request(checkpoint, params, error));

    vkmoe_plan plan = {checkpoint, params, .result = result};
    vkmoe_staging staging = {0};
    vkmoe_status status = choose_output(&plan, &staging, error);
    if (status == VKMOE_OK) status = make_plan(&plan, error);
    status = vkmoe_plan_check_input(&plan, status, error);
    if (status == VKMOE_OK) status = vkmoe_staging_open(&staging, error);
    if (status == VKMOE_OK) status = write_files(&plan, staging.path, error);
    status = vkmoe_plan_check_input(&plan, status, error);
    vkmoe_plan_release(&plan);
    return vkmoe_staging_close(&staging, status, error);
}

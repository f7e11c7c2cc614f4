/* Loads a model: divides its layers among a device's members, and fills each member's share. */
#include "model/extensions.h"
#include "runtime/layer.h"
#include "runtime/model/model.h"
#include "runtime/model/shares.h"
#include "runtime/placement/arrange.h"
#include "runtime/queue.h"
#include "runtime/storage_pipelines.h"
#include "runtime/uploads.h"
#include <stdlib.h>

typedef struct loading {
    vkmoe_uploads uploads;
    vkmoe_model *model;
    const vkmoe_model_weights *weights;
    vkmoe_model_sizes sizes;
    const vkmoe_share *share; /* that is being filled */
} loading;

static vkmoe_status reserve(vkmoe_device *device, vkmoe_buffer *buffer, VkDeviceSize bytes,
                            vkmoe_error *error) {
    return vkmoe_buffer_reserve(device, buffer, bytes, vkmoe_heap_for_weights(device, bytes),
                                error);
}

static vkmoe_upload upload_of(const vkmoe_uploads *uploads, uint32_t index) {
    return (vkmoe_upload){.part = index,
                          .destination = ((const loading *)uploads)->share->part_ranges[index]};
}

static vkmoe_status record_upload(const vkmoe_uploads *uploads, vkmoe_upload *upload,
                                  vkmoe_staging *staging, vkmoe_error *error) {
    const loading *load = (const loading *)uploads;
    return vkmoe_model_upload_record(load->share->plan, load->share->device->open->commands,
                                     load->weights, upload, staging, error);
}

/* The experts of other layers make way first. */
static vkmoe_status allocate(loading *load, vkmoe_share *share, const vkmoe_need *need,
                             vkmoe_error *error) {
    vkmoe_device *device = share->device;
    const vkmoe_model_sizes *sizes = &load->sizes;
    const vkmoe_architecture *m = &load->weights->architecture;
    device->fixed_bytes += share->fixed_bytes = need->fixed_bytes;
    device->working_bytes += share->working_bytes = need->working_bytes;
    VKMOE_TRY(vkmoe_experts_arrange(device, error));
    for (uint32_t layer = share->first_layer; layer < share->end_layer; layer++)
        VKMOE_TRY_IN(reserve(device, &load->model->layers[layer].cache, sizes->cache_bytes, error),
                     "the cache of layer %u", layer);
    VKMOE_TRY(reserve(device, &share->state, sizes->state_bytes, error));
    VKMOE_TRY(reserve(device, &share->scratch, sizes->scratch_bytes, error));
    if (share->end_layer == m->layers)
        VKMOE_TRY(reserve(device, &share->logits, sizes->logit_bytes, error));
    for (uint32_t part = 0; part < sizes->parts; part++) {
        if (!vkmoe_need_has_part(m, need, part)) continue;
        VKMOE_TRY(reserve(device, &share->parts[part], vkmoe_part_bytes(m, sizes, part), error));
        share->part_ranges[part] = share->parts[part].range;
    }
    return VKMOE_OK;
}

static vkmoe_status fill_share(loading *load, vkmoe_share *share, const vkmoe_need *need,
                               vkmoe_error *error) {
    vkmoe_device *device = share->device;
    VKMOE_TRY(vkmoe_model_plan_create(device->context, &load->weights->architecture,
                                      &load->sizes.capacity, &share->plan, error));
    if (*share->plan->warning.message) device->first->warning = share->plan->warning;
    vkmoe_pipelines_save(device);
    share->parts = calloc(load->sizes.parts, sizeof *share->parts);
    share->part_ranges = calloc(load->sizes.parts, sizeof *share->part_ranges);
    if (!share->parts || !share->part_ranges) return VKMOE_FAIL_MEMORY(error);
    VKMOE_TRY(allocate(load, share, need, error));
    load->share = share;
    VKMOE_TRY(
        vkmoe_uploads_run(&load->uploads, device, load->sizes.parts, need->fixed_bytes, error));
    for (uint32_t layer = share->first_layer; layer < share->end_layer; layer++)
        VKMOE_TRY_IN(vkmoe_layer_load_whole(device, &load->weights->blocks[layer].mlp,
                                            load->uploads.tally, &load->model->layers[layer].loaded,
                                            error),
                     "layer %u", layer);
    return VKMOE_OK;
}

/* Refuses what cannot fit before anything is copied. */
static vkmoe_status divide(const loading *load, vkmoe_need *needs, vkmoe_error *error) {
    const vkmoe_device *device = load->model->device;
    const vkmoe_architecture *m = &load->weights->architecture;
    vkmoe_demand demands[VKMOE_MAX_DEVICES];
    vkmoe_fit fits[VKMOE_MAX_DEVICES];
    for (uint32_t i = 0; i < device->member_count; i++)
        demands[i] = vkmoe_demand_of(device->members[i]), demands[i].pools = NULL;
    vkmoe_model_divide(m, &load->sizes, demands, device->member_count, needs);
    VKMOE_TRY_IN(vkmoe_model_judge(m, needs, demands, device->member_count, fits, error),
                 "the model needs more memory than is left");
    return VKMOE_OK;
}

static vkmoe_status fill(loading *load, vkmoe_error *error) {
    vkmoe_model *model = load->model;
    const vkmoe_architecture *m = &load->weights->architecture;
    const vkmoe_model_capacity *capacity = &load->sizes.capacity;
    const uint32_t members = model->device->member_count;
    vkmoe_need needs[VKMOE_MAX_DEVICES];
    VKMOE_TRY(divide(load, needs, error));
    model->layers = calloc(m->layers, sizeof *model->layers);
    model->step_layers = calloc(m->layers, sizeof *model->step_layers);
    model->ids = calloc((size_t)capacity->sequences * capacity->context, sizeof *model->ids);
    if (!model->layers || !model->step_layers || !model->ids) return VKMOE_FAIL_MEMORY(error);
    vkmoe_tally *tally = load->uploads.tally;
    for (uint32_t i = 0; i < members; i++) tally->total_bytes += needs[i].fixed_bytes;
    for (uint32_t layer = 0; layer < m->layers; layer++)
        tally->total_bytes += vkmoe_description_get_sizes(&m->blocks[layer].mlp).total_bytes;
    for (uint32_t i = 0; i < members; i++) {
        if (needs[i].first_layer == needs[i].end_layer) continue;
        vkmoe_share *share = &model->shares[model->share_count++];
        *share = (vkmoe_share){model->device->members[i], needs[i].first_layer,
                               .end_layer = needs[i].end_layer};
        VKMOE_TRY_ON(share->device, fill_share(load, share, &needs[i], error));
    }
    model->architecture = &model->shares->plan->architecture;
    model->sizes = &model->shares->plan->sizes;
    return VKMOE_OK;
}

vkmoe_status vkmoe_model_load(vkmoe_device *device, const vkmoe_model_weights *weights,
                              const vkmoe_model_params *params, vkmoe_model **model,
                              vkmoe_error *error) {
    const vkmoe_model_params given = params ? *params : (vkmoe_model_params){0};
    vkmoe_tally tally = {.progress = given.progress, .user = given.user};
    loading load = {{&tally, upload_of, record_upload}, .weights = weights};
    *model = NULL;
    VKMOE_TRY(vkmoe_device_check_loadable(device, error));
    VKMOE_TRY(vkmoe_extensions_validate("params", given.next, error));
    VKMOE_TRY(vkmoe_model_weights_validate(weights, error));
    VKMOE_TRY(
        vkmoe_architecture_get_sizes(&weights->architecture, &given.capacity, &load.sizes, error));
    load.model = calloc(1, sizeof *load.model);
    if (!load.model) return VKMOE_FAIL_MEMORY(error);
    load.model->device = device;
    const vkmoe_status status = fill(&load, error);
    if (status == VKMOE_OK) *model = load.model;
    else vkmoe_model_destroy(load.model);
    return status;
}

static void destroy_share(vkmoe_model *model, vkmoe_share *share) {
    vkmoe_device *device = share->device;
    vkmoe_queue_wait(device, NULL);
    for (uint32_t layer = share->end_layer; layer-- > share->first_layer;) {
        vkmoe_layer_destroy(model->layers[layer].loaded);
        vkmoe_buffer_release(device, &model->layers[layer].cache);
    }
    for (uint32_t part = 0; share->parts && part < share->plan->sizes.parts; part++)
        vkmoe_buffer_release(device, &share->parts[part]);
    vkmoe_buffer_release(device, &share->state);
    vkmoe_buffer_release(device, &share->scratch);
    vkmoe_buffer_release(device, &share->logits);
    device->fixed_bytes -= share->fixed_bytes, device->working_bytes -= share->working_bytes;
    device->has_new_room = true;
    vkmoe_model_plan_destroy(share->plan);
    free(share->parts);
    free(share->part_ranges);
}

void vkmoe_model_destroy(vkmoe_model *model) {
    if (!model) return;
    for (uint32_t i = 0; i < model->share_count; i++) destroy_share(model, &model->shares[i]);
    free(model->layers);
    free(model->step_layers);
    free(model->ids);
    free(model);
}

const vkmoe_architecture *vkmoe_model_get_architecture(const vkmoe_model *model) {
    return model->architecture;
}

vkmoe_layer *vkmoe_model_get_layer(vkmoe_model *model, uint32_t layer) {
    return layer < model->architecture->layers ? model->layers[layer].loaded : NULL;
}

const vkmoe_model_sizes *vkmoe_model_get_sizes(const vkmoe_model *model) { return model->sizes; }

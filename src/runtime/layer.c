/* Loads a layer: divides it among a device's members, places each part, and uploads it. */
#include "runtime/layer.h"

#include "model/validate.h"
#include "runtime/placement/adapt.h"
#include "runtime/placement/arrange.h"
#include "runtime/placement/homes.h"
#include "runtime/placement/move.h"
#include "runtime/plans.h"
#include "runtime/queue.h"
#include "shared.h"
#include <stdlib.h>
#include <string.h>

enum { ROUTER, TABLE, SHARED, FIRST_EXPERT };

typedef struct loading {
    vkmoe_uploads uploads;
    vkmoe_layer *layer;
    const vkmoe_layer *part; /* that is being filled */
    const vkmoe_weights *weights;
    vkmoe_layer_params params;
    vkmoe_sizes sizes;
    uint32_t members; /* that may hold its experts, from its own on */
    uint64_t total_bytes;
} loading;

static void claim(loading *load, vkmoe_layer *part, vkmoe_range *range, VkDeviceSize bytes) {
    range->bytes = bytes;
    part->fixed_bytes += bytes, part->device->fixed_bytes += bytes;
    load->total_bytes += bytes;
}

/* Counts the experts that live on this member against its budget. Nothing is allocated on it. */
static vkmoe_status claim_experts(loading *load, uint32_t member, vkmoe_error *error) {
    vkmoe_layer *layer = load->layer, *part = layer;
    bool held[VKMOE_MAX_EXPERTS], any = false;
    for (uint32_t i = 0; i < layer->description.experts; i++)
        any |= held[i] = layer->homes[i] == member && load->weights->experts[i].gate.data;
    if (member) {
        if (!any) return VKMOE_OK;
        part = malloc(sizeof *part);
        if (!part) return VKMOE_FAIL_MEMORY(error);
        *part = (vkmoe_layer){.device = layer->device->members[member],
                              .description = layer->description};
        layer->shards[layer->shard_count++] = part;
    }
    const vkmoe_placement_params *asked =
        vkmoe_extension_find(load->params.next, VKMOE_EXTENSION_PLACEMENT);
    VKMOE_TRY(vkmoe_set_create(part, held, error));
    if (asked && asked->loads) vkmoe_set_seed(part->set, asked->loads);
    claim(load, part, &part->table, load->sizes.table_bytes);
    load->total_bytes += part->set->count * load->sizes.expert_bytes;
    return VKMOE_OK;
}

static vkmoe_status divide(loading *load, vkmoe_error *error) {
    vkmoe_layer *layer = load->layer;
    const vkmoe_device *device = layer->device;
    uint64_t memory_bytes[VKMOE_MAX_DEVICES];
    for (uint32_t i = 0; i < load->members; i++)
        memory_bytes[i] = device->members[i]->info.memory_bytes;
    layer->homes = calloc(layer->description.experts, sizeof *layer->homes);
    layer->shards = calloc(VKMOE_MAX_DEVICES, sizeof(void *));
    if (!layer->homes || !layer->shards) return VKMOE_FAIL_MEMORY(error);
    VKMOE_TRY(vkmoe_homes_resolve(&layer->description, load->params.next, memory_bytes,
                                  load->members, layer->homes, error));
    VKMOE_TRY(claim_experts(load, 0, error));
    for (uint32_t i = 1; i < load->members; i++) VKMOE_TRY(claim_experts(load, i, error));
    if (load->weights->shared.gate.data)
        claim(load, layer, &layer->set->shared, load->sizes.shared_bytes);
    for (uint32_t i = 0; i < layer->description.experts; i++)
        if (!load->weights->experts[i].gate.data) layer->homes[i] = VKMOE_NONE;
    return VKMOE_OK;
}

static void borrow(vkmoe_layer *layer, const vkmoe_layer *other) {
    layer->borrows = true;
    layer->table = other->table, layer->set = other->set, layer->homes = other->homes;
    layer->shard_count = other->shard_count, layer->shards = other->shards;
}

/* Packs runs of the router, the table and the shared expert into slabs. */
static vkmoe_status place_fixed(vkmoe_layer *part, vkmoe_error *error) {
    vkmoe_device *device = part->device;
    vkmoe_range *const ranges[] = {&part->router, &part->table, &part->set->shared};
    const uint32_t count = part->borrows ? 1 : VKMOE_COUNT(ranges);
    for (uint32_t begin = 0, end = 0; begin < count; begin = end) {
        VkDeviceSize bytes = 0;
        for (; end < count && (!bytes || bytes + ranges[end]->bytes <= device->slab_bytes); end++) {
            ranges[end]->offset = bytes;
            bytes += ranges[end]->bytes;
        }
        vkmoe_buffer *slab = &part->slabs[begin];
        VKMOE_TRY(vkmoe_buffer_reserve(device, slab, bytes, vkmoe_heap_for_weights(device, bytes),
                                       error));
        for (uint32_t i = begin; i < end; i++)
            if (ranges[i]->bytes) ranges[i]->buffer = slab->range.buffer;
    }
    return VKMOE_OK;
}

static vkmoe_upload upload_of(const vkmoe_uploads *uploads, uint32_t index) {
    const loading *load = (const loading *)uploads;
    const vkmoe_layer *part = load->part;
    vkmoe_upload upload = {.weights = load->weights, .part = index - FIRST_EXPERT};
    if (index == ROUTER) upload.part = VKMOE_PART_ROUTER, upload.destination = part->router;
    else if (index == TABLE) upload.weights = NULL, upload.destination = part->table;
    else if (index == SHARED)
        upload.part = VKMOE_PART_SHARED, upload.destination = part->set->shared;
    else upload.destination = vkmoe_expert_range(&part->set->experts[upload.part]);
    return upload;
}

/* The table is the part without weights. */
static vkmoe_status record_upload(const vkmoe_uploads *uploads, vkmoe_upload *upload,
                                  vkmoe_staging *staging, vkmoe_error *error) {
    const vkmoe_layer *part = ((const loading *)uploads)->part;
    if (upload->weights)
        return vkmoe_upload_record(part->plan, part->device->open->commands, upload, staging,
                                   error);
    upload->done = true;
    return vkmoe_set_record_table(part->set, error);
}

static vkmoe_status fill_part(loading *load, vkmoe_layer *part, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_experts_arrange(part->device, error));
    VKMOE_TRY(place_fixed(part, error));
    VKMOE_TRY(vkmoe_device_plan(part->device, &part->description, &part->plan, error));
    load->part = part;
    if (part->borrows)
        return vkmoe_uploads_run(&load->uploads, part->device, TABLE, part->fixed_bytes, error);
    return vkmoe_uploads_run(&load->uploads, part->device, FIRST_EXPERT + part->description.experts,
                             part->fixed_bytes + part->set->count * part->set->pool->expert_bytes,
                             error);
}

static vkmoe_status fill(loading *load, vkmoe_error *error) {
    vkmoe_layer *layer = load->layer;
    load->sizes = vkmoe_description_get_sizes(&layer->description);
    claim(load, layer, &layer->router, load->sizes.router_bytes);
    if (load->params.experts_of) borrow(layer, load->params.experts_of);
    else VKMOE_TRY(divide(load, error));
    VKMOE_TRY_IN(vkmoe_experts_check(layer->device->first, error),
                 "the layer needs more memory than is left");
    vkmoe_tally *tally = load->uploads.tally;
    if (!tally->total_bytes) tally->total_bytes = load->total_bytes;
    for (uint32_t i = 0; i <= (layer->borrows ? 0 : layer->shard_count); i++) {
        vkmoe_layer *part = i ? layer->shards[i - 1] : layer;
        VKMOE_TRY_ON(part->device, fill_part(load, part, error));
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_device_check_loadable(vkmoe_device *device, vkmoe_error *error) {
    VKMOE_REQUIRE(device, error);
    if (device->first == device) return vkmoe_device_check(device, error);
    return VKMOE_REFUSE(error, "the device is a member of another: load on that");
}

static vkmoe_status check(const vkmoe_device *device, const vkmoe_weights *weights,
                          const vkmoe_layer_params *params, vkmoe_error *error) {
    const vkmoe_layer *other = params->experts_of;
    VKMOE_REQUIRE(weights, error);
    VKMOE_TRY(vkmoe_extensions_allow("params", params->next, VKMOE_TAKES(PLACEMENT), error));
    if (!other) return vkmoe_weights_validate(weights, error);
    if (params->next)
        return VKMOE_REFUSE(error, "a layer with experts_of has no experts of its own to place");
    if (other->device != device ||
        !vkmoe_descriptions_equal(&other->description, &weights->description))
        return VKMOE_REFUSE(error, "experts_of is on another device or of another description");
    return vkmoe_router_validate(weights, error);
}

static vkmoe_status load_on(vkmoe_device *device, uint32_t members, const vkmoe_weights *weights,
                            vkmoe_layer_params params, vkmoe_tally *tally, vkmoe_layer **layer,
                            vkmoe_error *error) {
    loading load = {{tally, upload_of, record_upload},
                    .weights = weights,
                    .params = params,
                    .members = members};
    load.layer = calloc(1, sizeof *load.layer);
    if (!load.layer) return VKMOE_FAIL_MEMORY(error);
    load.layer->device = device;
    load.layer->description = weights->description;
    const vkmoe_status status = fill(&load, error);
    if (status == VKMOE_OK) *layer = load.layer;
    else vkmoe_layer_destroy(load.layer);
    return status;
}

vkmoe_status vkmoe_layer_load(vkmoe_device *device, const vkmoe_weights *weights,
                              const vkmoe_layer_params *params, vkmoe_layer **layer,
                              vkmoe_error *error) {
    const vkmoe_layer_params given = params ? *params : (vkmoe_layer_params){0};
    vkmoe_tally tally = {.progress = given.progress, .user = given.user};
    *layer = NULL;
    VKMOE_TRY(vkmoe_device_check_loadable(device, error));
    VKMOE_TRY(check(device, weights, &given, error));
    return load_on(device, device->member_count, weights, given, &tally, layer, error);
}

vkmoe_status vkmoe_layer_load_whole(vkmoe_device *member, const vkmoe_weights *weights,
                                    vkmoe_tally *tally, vkmoe_layer **layer, vkmoe_error *error) {
    return load_on(member, 1, weights, (vkmoe_layer_params){0}, tally, layer, error);
}

static void destroy_part(vkmoe_layer *part) {
    vkmoe_device *device = part->device;
    vkmoe_queue_wait(device, NULL); /* for moves, or what a failed load has left */
    if (!part->borrows) vkmoe_set_destroy(part->set);
    for (size_t i = 0; i < VKMOE_COUNT(part->slabs); i++)
        vkmoe_buffer_release(device, &part->slabs[i]);
    device->fixed_bytes -= part->fixed_bytes;
    device->has_new_room = true;
    free(part);
}

void vkmoe_layer_destroy(vkmoe_layer *layer) {
    if (!layer) return;
    if (!layer->borrows) {
        for (uint32_t i = 0; i < layer->shard_count; i++) destroy_part(layer->shards[i]);
        free(layer->shards);
        free(layer->homes);
    }
    destroy_part(layer);
}

const char *vkmoe_layer_get_path(const vkmoe_layer *layer, uint32_t tokens) {
    return vkmoe_plan_get_path(layer->plan, tokens);
}

vkmoe_seat vkmoe_layer_get_seat(const vkmoe_layer *layer, uint32_t expert) {
    if (expert >= layer->description.experts || layer->homes[expert] == VKMOE_NONE)
        return (vkmoe_seat){0};
    const vkmoe_layer *part = layer;
    for (uint32_t i = 0; !part->set->experts[expert].set; i++) part = layer->shards[i];
    return (vkmoe_seat){layer->homes[expert],
                        vkmoe_expert_is_on(&part->set->experts[expert], VKMOE_ON_DEVICE)};
}

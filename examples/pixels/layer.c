#include "layer.h"

#include "commands.h"

static const VkPipelineStageFlags UPLOAD_STAGES =
    VK_PIPELINE_STAGE_TRANSFER_BIT | VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;

typedef struct loader {
    const gpu *gpu;
    const vkmoe_weights *weights;
    VkCommandBuffer commands;
    vkmoe_staging staging;
} loader;

/* Lets the plan use the fastest matrix kernels. */
static void probe(const loader *l) {
    commands_begin(l->commands);
    CHECK_VKMOE(vkmoe_probe_record, l->gpu->context, l->commands, l->staging.range);
    commands_barrier(l->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT);
    commands_finish(l->commands, &l->gpu->compute);
    vkmoe_probe_accept(l->gpu->context, l->staging.mapped);
}

static vkmoe_range upload_part(loader *l, layer *self, uint32_t part, VkDeviceSize bytes) {
    vkmoe_upload upload = {
        .weights = l->weights, .part = part, .destination = arena_take(&self->memory, bytes).range};
    for (;;) {
        CHECK_VKMOE(vkmoe_upload_record, self->plan, l->commands, &upload, &l->staging);
        if (upload.done) return upload.destination;
        commands_finish(l->commands, &l->gpu->compute);
        l->staging.used_bytes = 0;
        commands_begin(l->commands);
    }
}

static void upload_weights(loader *l, layer *self) {
    const vkmoe_sizes sizes = vkmoe_description_get_sizes(&l->weights->description);
    vkmoe_range experts[VKMOE_MAX_EXPERTS];
    const vkmoe_range no_shared = {0};
    commands_begin(l->commands);
    self->router = upload_part(l, self, VKMOE_PART_ROUTER, sizes.router_bytes);
    for (uint32_t i = 0; i < l->weights->description.experts; i++)
        experts[i] = upload_part(l, self, i, sizes.expert_bytes);
    self->table = arena_take(&self->memory, sizes.table_bytes).range;
    CHECK_VKMOE(vkmoe_table_record, self->plan, l->commands, experts, no_shared, self->table);
    commands_barrier(l->commands, UPLOAD_STAGES, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT);
    commands_finish(l->commands, &l->gpu->compute);
}

layer layer_create(const gpu *gpu, const vkmoe_weights *weights) {
    arena temporary = {.gpu = gpu, .host_visible = true};
    const allocation staging = arena_take(&temporary, VKMOE_STAGING_BYTES);
    loader l = {.gpu = gpu,
                .weights = weights,
                .commands = commands_create(gpu, &gpu->compute),
                .staging = {.range = staging.range, .mapped = staging.mapped}};
    layer self = {.memory.gpu = gpu};
    const vkmoe_plan_params params = {.token_format = VKMOE_FORMAT_F16};
    probe(&l);
    CHECK_VKMOE(vkmoe_plan_create, gpu->context, &weights->description, &params, &self.plan);
    upload_weights(&l, &self);
    arena_release(&temporary);
    return self;
}

void layer_destroy(layer *self) {
    vkmoe_plan_destroy(self->plan);
    arena_release(&self->memory);
}

#include "gpu/workloads.h"

#include "gpu/choice_matrix.h"

enum { PLAIN_ROUNDS = 8192, MATRIX_ROUNDS = 1024 };

static vkmoe_workload matrix_workload(const vkmoe_capabilities *device, uint32_t threads) {
    const vkmoe_matrix_units *units = &device->matrix;
    if (!units->m) return (vkmoe_workload){0};
    const uint32_t subgroups = threads / units->lanes;
    vkmoe_workload work = {
        .kernel = vkmoe_matrix_kernel(device, VKMOE_SHADER_ceiling_matrix, VKMOE_IN_F16, subgroups),
        .rounds = MATRIX_ROUNDS};
    vkmoe_constants *c = &work.kernel.constants;
    c->TILE_TOKENS = device->lean ? units->m : 32, c->TILE_ROWS = device->lean ? 2 * units->n : 64;
    c->SHARED_QUADS = VKMOE_MAX((c->TILE_TOKENS + c->TILE_ROWS) * units->k / 8,
                                subgroups * units->m * units->n / 4);
    work.unit_work = 2.0 * subgroups * work.rounds * c->TILE_TOKENS * c->TILE_ROWS * units->k;
    return work;
}

vkmoe_workload vkmoe_workload_choose(const vkmoe_capabilities *device, vkmoe_workload_kind kind,
                                     VkDeviceSize data_bytes) {
    const uint32_t threads = vkmoe_doubled(VKMOE_SMALL_THREADS, 256, device->max_threads);
    if (kind == VKMOE_WORK_MATRIX) return matrix_workload(device, threads);
    if (kind == VKMOE_WORK_PLAIN)
        return (vkmoe_workload){
            vkmoe_kernel_of(VKMOE_SHADER_ceiling_plain, VKMOE_IN_F32, 0, threads), PLAIN_ROUNDS, 0,
            2.0 * threads * PLAIN_ROUNDS * VKMOE_CEILING_SUMS};
    vkmoe_kernel memory = vkmoe_kernel_of(VKMOE_SHADER_ceiling_memory, VKMOE_IN_F32, 0, threads);
    memory.constants.FILLS = kind == VKMOE_WORK_FILL;
    if (kind == VKMOE_WORK_EMPTY) return (vkmoe_workload){memory, 0, 1, 1};
    const uint32_t workgroup_bytes = 16 * threads * VKMOE_CEILING_QUADS;
    const uint32_t workgroups =
        (uint32_t)VKMOE_MIN(data_bytes / workgroup_bytes, device->max_workgroups);
    return (vkmoe_workload){memory, 1, workgroups, (double)workgroups * workgroup_bytes};
}

vkmoe_status vkmoe_workload_record(const vkmoe_context *context, VkCommandBuffer commands,
                                   const vkmoe_workload *work, VkPipeline pipeline,
                                   vkmoe_range data, uint32_t units, vkmoe_error *error) {
    vkmoe_ceiling_push push = {.rounds = work->rounds};
    VKMOE_TRY(vkmoe_range_address(context, "data", data, 1 << 20, &push.data, error));
    vkmoe_record_bind(context, commands, pipeline, &push, sizeof push);
    for (uint32_t i = 0; i < (work->workgroups ? units : 1); i++) {
        if (i) vkmoe_record_barrier(context, commands, false);
        context->vk.CmdDispatch(commands, work->workgroups ? work->workgroups : units, 1, 1);
    }
    return VKMOE_OK;
}

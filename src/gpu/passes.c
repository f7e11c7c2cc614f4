#include "gpu/passes.h"

void vkmoe_record_dispatch(const vkmoe_chunk *chunk, uint32_t x, uint32_t y, uint32_t z) {
    chunk->plan->context->vk.CmdDispatch(chunk->commands, x, y, z);
}

uint32_t vkmoe_workgroups(const vkmoe_chunk *chunk, uint32_t job, uint32_t items) {
    return VKMOE_CEIL(items, chunk->plan->choice.kernels[job].constants.THREADS);
}

void vkmoe_record_barrier(const vkmoe_chunk *chunk, bool indirect) {
    const VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                     .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
                                     .dstAccessMask =
                                         VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT |
                                         (indirect ? VK_ACCESS_INDIRECT_COMMAND_READ_BIT : 0)};
    const VkPipelineStageFlags compute = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    chunk->plan->context->vk.CmdPipelineBarrier(
        chunk->commands, compute, compute | (indirect ? VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT : 0), 0,
        1, &barrier, 0, NULL, 0, NULL);
}

vkmoe_product vkmoe_product_of(const vkmoe_plan *plan, uint32_t bank, uint32_t product) {
    const vkmoe_expert_layout *at = &plan->experts[bank];
    const vkmoe_expert_description *expert = vkmoe_bank(&plan->description, bank);
    if (product == VKMOE_DOWN)
        return (vkmoe_product){
            .rows = plan->description.hidden, .matrix_at = {at->down}, .bias_at = {at->down_bias}};
    return (vkmoe_product){
        expert->width, {at->gate, at->up}, {at->gate_bias, at->up_bias}, expert->clamp};
}

void vkmoe_record_shared_gate(const vkmoe_chunk *chunk) {
    if (!chunk->with_shared || !chunk->plan->description.shared_gated) return;
    const vkmoe_score_push push = {.tokens = chunk->input.values,
                                   .logits = chunk->sum.shared_logits,
                                   .entry = chunk->sum.shared_entry,
                                   .rows = 1,
                                   .matrix_at = chunk->plan->experts[VKMOE_SHARED].shared_gate};
    VKMOE_BIND(chunk, VKMOE_JOB_SHARED_GATE, push);
    vkmoe_record_dispatch(chunk, chunk->tokens, 1, 1);
}

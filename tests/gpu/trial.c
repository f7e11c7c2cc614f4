/* Generated layers on the rig's device. */
#include "gpu/rig.h"

#include <stdlib.h>

void (*before_load)(const vkmoe_description *description);

trial trial_make(const vkmoe_description *description, const vkmoe_generate_params *params,
                 uint32_t tokens) {
    trial t = {0};
    ASSERT_OK(vkmoe_weights_generate(description, params, &t.weights, &error));
    t.experts = (vkmoe_expert *)t.weights->experts;
    const size_t values = (size_t)tokens * description->hidden,
                 slots = (size_t)tokens * description->top_k;
    t.batch = (vkmoe_batch){.input = t.input = calloc(values, sizeof(float)),
                            .token_ids = t.token_ids = calloc(tokens, sizeof(int32_t)),
                            .output = calloc(values, sizeof(float)),
                            .expert_ids = calloc(slots, sizeof(int32_t)),
                            .expert_weights = calloc(slots, sizeof(float))};
    vkmoe_values_generate(tokens, t.input, values);
    for (uint32_t i = 0; description->hash_rows && i < tokens; i++)
        t.token_ids[i] = (int32_t)(i * 7919 % description->hash_rows);
    return t;
}

void trial_load(trial *t) {
    if (t->layer) return;
    if (before_load) before_load(&t->weights->description);
    ASSERT_OK(vkmoe_layer_load(device, t->weights, NULL, &t->layer, &error));
}

/* All ones is NaN in f32 and in f16, and as an index it is out of every range. */
static void spoil_device_memory(const trial *t, uint32_t tokens) {
    const VkDeviceSize bytes = vkmoe_plan_get_scratch_bytes(t->layer->plan, tokens);
    ASSERT_OK(vkmoe_buffer_reserve(device, &device->scratch, bytes, VKMOE_ON_DEVICE, &error));
    const PFN_vkCmdFillBuffer fill = VKMOE_INSTANCE_FUNCTION(&device->vulkan, CmdFillBuffer);
    ASSERT_OK(vkmoe_queue_begin(device, &error));
    VkCommandBuffer commands = device->open->commands;
    fill(commands, device->scratch.range.buffer, 0, VK_WHOLE_SIZE, UINT32_MAX);
    if (device->tokens.range.buffer)
        fill(commands, device->tokens.range.buffer, 0, VK_WHOLE_SIZE, UINT32_MAX);
    ASSERT_OK(vkmoe_queue_finish(device, &error));
}

void trial_run(trial *t, uint32_t tokens) {
    trial_load(t);
    spoil_device_memory(t, tokens);
    t->batch.tokens = tokens;
    memset(t->batch.output, 0xff, sizeof(float) * tokens * t->weights->description.hidden);
    ASSERT_OK(vkmoe_layer_run(t->layer, &t->batch, &error));
}

double trial_verify(const trial *t) {
    vkmoe_verdict verdict;
    ASSERT_OK(vkmoe_reference_verify_at(t->weights, &t->batch, rig_precision(), &verdict, &error));
    ck_assert_msg(verdict.passed, "%u tokens: %u misrouted from token %u; token %u is off by %.1e",
                  t->batch.tokens, verdict.misrouted, verdict.first_misrouted, verdict.worst_token,
                  verdict.error);
    return verdict.error;
}

double trial_check(trial *t, uint32_t tokens) {
    trial_run(t, tokens);
    return trial_verify(t);
}

void trial_check_paths(trial *t, uint32_t tokens) {
    trial_check(t, 2);
    trial_check(t, 7);
    trial_check(t, tokens);
    ck_assert_str_ne(vkmoe_layer_get_path(t->layer, 7), vkmoe_layer_get_path(t->layer, tokens));
}

void trial_free(trial *t) {
    vkmoe_layer_destroy(t->layer);
    vkmoe_weights_destroy(t->weights);
    free(t->input);
    free(t->token_ids);
    free(t->batch.output);
    free(t->batch.expert_ids);
    free(t->batch.expert_weights);
}

/* Prints what statistics and the bias update add to a forward of V2-Lite's shape in Q4_0, and what
 * dropping takes. Usage: bench-balance [TOKENS [SAMPLES]] */
#include "gpu/context.h"
#include "lab/runtime/balance_job.h"
#include "runtime/queue.h"
#include "util/clock.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <vkmoe/generate.h>

enum { FORWARD = 1, BALANCE = 2, DROP = 4 };

static vkmoe_error error;
static PFN_vkCmdDispatch real_dispatch;
static uint32_t dispatches;

static void require(vkmoe_status status) {
    if (status == VKMOE_OK) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static VKAPI_ATTR void VKAPI_CALL count_dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y,
                                                 uint32_t z) {
    dispatches++;
    real_dispatch(commands, x, y, z);
}

static void record(const vkmoe_balance_job *s, VkCommandBuffer commands, uint32_t parts) {
    const vkmoe_forward_scores scores = {{VKMOE_EXTENSION_SCORES, NULL}, s->scores};
    vkmoe_forward forward = vkmoe_slice_forward(s->job.slices, &s->layer);
    forward.expert_ids = s->expert_ids, forward.next = parts & BALANCE ? &scores.head : NULL;
    if (parts & FORWARD) require(vkmoe_forward_record(s->layer.plan, commands, &forward, &error));
    vkmoe_queue_barrier(s->layer.device, VKMOE_COMPUTE, VKMOE_COMPUTE);
    dispatches = 0;
    const vkmoe_dropping dropping = {.tokens = forward.tokens,
                                     .capacity.factor = 1,
                                     .scores = s->scores,
                                     .scratch = s->scratch,
                                     .expert_ids = s->expert_ids,
                                     .drops = s->drops};
    if (parts & DROP)
        require(vkmoe_dropping_record(s->balancer->plan, commands, &dropping, &error));
    if (!(parts & BALANCE)) return;
    const vkmoe_statistics statistics = {.tokens = forward.tokens,
                                         .expert_ids = s->expert_ids,
                                         .scores = s->scores,
                                         .scratch = s->scratch,
                                         .state = s->state,
                                         .balance = s->balance};
    require(vkmoe_statistics_record(s->balancer->plan, commands, &statistics, &error));
    vkmoe_queue_barrier(s->layer.device, VKMOE_COMPUTE, VKMOE_COMPUTE);
    require(vkmoe_balance_job_record_update(s, 1e-9F, &error));
}

static double seconds_of(const vkmoe_balance_job *s, uint32_t parts) {
    const vkmoe_moment start = vkmoe_now();
    require(vkmoe_queue_begin(s->layer.device, &error));
    record(s, s->layer.device->open->commands, parts);
    require(vkmoe_queue_finish(s->layer.device, &error));
    return vkmoe_seconds_since(start);
}

static void report(const vkmoe_balance_job *s, long samples) {
    static const uint32_t PARTS[] = {FORWARD, FORWARD | BALANCE, BALANCE, DROP, 0};
    static const char *const NAMES[] = {"forward", "forward, statistics and update",
                                        "statistics and update", "dropping", "empty submission"};
    double least[VKMOE_COUNT(PARTS)];
    uint32_t counts[VKMOE_COUNT(PARTS)];
    for (long sample = 0; sample == 0 || sample < samples; sample++)
        for (size_t i = 0; i < VKMOE_COUNT(PARTS); i++) {
            least[i] = fmin(sample ? least[i] : INFINITY, seconds_of(s, PARTS[i]));
            counts[i] = dispatches;
        }
    printf("%s, %u tokens\n", s->layer.device->info.name, s->job.slices->tokens);
    for (size_t i = 0; i < VKMOE_COUNT(PARTS); i++)
        printf("%-31s %12.1f us %8.3f%% of the forward, %2u dispatches beyond it\n", NAMES[i],
               1e6 * least[i], 100 * least[i] / least[0], counts[i]);
}

int main(int count, char **arguments) {
    const vkmoe_format q4 = VKMOE_FORMAT_Q4_0;
    const vkmoe_description v2_lite = {.hidden = 2048,
                                       .experts = 64,
                                       .top_k = 6,
                                       .routed = {1408, q4, q4, q4, 0, false},
                                       .shared = {2816, q4, q4, q4, 0, false},
                                       .selection_biased = true};
    const uint32_t tokens = count > 1 ? (uint32_t)strtoul(arguments[1], NULL, 10) : 512;
    vkmoe_weights *weights;
    vkmoe_device *device;
    vkmoe_layer *layer;
    vkmoe_balance_job job = {.keeps_pairs = true};
    require(vkmoe_weights_generate(&v2_lite, NULL, &weights, &error));
    require(vkmoe_device_open(NULL, &device, &error));
    require(vkmoe_layer_load(device, weights, NULL, &layer, &error));
    require(
        vkmoe_balancer_create(layer, &(vkmoe_balance_params){.devices = 8}, &job.balancer, &error));
    float *values = calloc(tokens + 1ULL, v2_lite.hidden * sizeof *values);
    if (!values) require(VKMOE_FAIL_MEMORY(&error));
    vkmoe_values_generate(1, values, (size_t)tokens * v2_lite.hidden);
    const vkmoe_batch batch = {.tokens = tokens, .input = values, .output = values};
    job.layer = *layer;
    require(vkmoe_balance_job_prepare(&job, &batch, tokens, &error));
    require(vkmoe_balance_job_run(&job, 0, job.job.slice_tokens, 0, NULL, &error));
    real_dispatch = device->context->vk.CmdDispatch;
    device->context->vk.CmdDispatch = count_dispatch;
    report(&job, count > 2 ? strtol(arguments[2], NULL, 10) : 200);
    free(values);
    vkmoe_balancer_destroy(job.balancer);
    vkmoe_layer_destroy(layer);
    vkmoe_device_close(device);
    vkmoe_weights_destroy(weights);
    return 0;
}

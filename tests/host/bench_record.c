/* Prints the CPU time to record one token through a layer of DeepSeek-V3's shape. Nothing is
 * submitted, so the layer needs no weights. */
#include "host/spy.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { WARM_UPS = 1000, SAMPLES = 20000 };

#define EXPERT                                                                                     \
    { .width = 2048, VKMOE_FORMAT_FP8, VKMOE_FORMAT_FP8, VKMOE_FORMAT_FP8 }
static const vkmoe_description V3 = {.hidden = 7168,
                                     .experts = 256,
                                     .top_k = 8,
                                     .routed = EXPERT,
                                     .shared = EXPERT,
                                     .router_format = VKMOE_FORMAT_BF16,
                                     .scoring = VKMOE_SCORING_SIGMOID,
                                     .selection_biased = true,
                                     .groups = 8,
                                     .groups_kept = 4,
                                     .group_best = 2,
                                     .normalize = true,
                                     .scale = 2.5F};

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static int ascending(const void *a, const void *b) {
    const int64_t difference = *(const int64_t *)a - *(const int64_t *)b;
    return (difference > 0) - (difference < 0);
}

/* Each sample records into a fresh command buffer, and includes one reading of the clock. */
static void measure(const char *table, vkmoe_context_params params) {
    vkmoe_context *context = engine_context(&params);
    vkmoe_plan *plan;
    engine_require(vkmoe_plan_create(context, &V3, NULL, &plan, &error));
    const vkmoe_sizes sizes = vkmoe_description_get_sizes(&V3);
    const vkmoe_forward forward = {.tokens = 1,
                                   .router = engine_take(sizes.router_bytes),
                                   .table = engine_take(sizes.table_bytes),
                                   .scratch = engine_take(vkmoe_plan_get_scratch_bytes(plan, 1)),
                                   .input = engine_take(sizeof(float) * V3.hidden),
                                   .output = engine_take(sizeof(float) * V3.hidden)};
    static int64_t ns[SAMPLES];
    spy.muted = true;
    for (int i = -WARM_UPS; i < SAMPLES; i++) {
        VkCommandBuffer commands = engine_begin(VK_NULL_HANDLE);
        const int64_t start = now_ns();
        const vkmoe_status status = vkmoe_forward_record(plan, commands, &forward, &error);
        ns[i < 0 ? 0 : i] = now_ns() - start;
        engine_require(status);
        engine_end(commands);
    }
    spy.muted = false;
    qsort(ns, SAMPLES, sizeof *ns, ascending);
    const int64_t median = ns[SAMPLES / 2], tail = ns[SAMPLES * 99 / 100];
    printf("%-12s %s  median %.2f us  99th percentile %.2f us\n", table,
           vkmoe_plan_get_path(plan, 1), (double)median / 1000, (double)tail / 1000);
    vkmoe_plan_destroy(plan);
    vkmoe_context_destroy(context);
}

int main(void) {
    engine_open(ENGINE_UNVALIDATED);
    printf("%s\n", engine.properties.deviceName);
    measure("null table", spy_params());
    measure("real driver", engine.params);
    return 0;
}

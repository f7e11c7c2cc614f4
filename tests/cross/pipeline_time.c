/* Times the pipelines of DeepSeek-V3's layer in Q4_K_M, from nothing and then from the cache on
 * disk, in processor time. Fails unless the cache saves nine tenths. Submits nothing.
 *
 *   pipeline-time FOLDER */
#include "runtime/device.h"

#include <stdio.h>
#include <time.h>
#include <vkmoe/storage.h>

#define EXPERTS                                                                                    \
    { 2048, VKMOE_FORMAT_Q4_K, VKMOE_FORMAT_Q4_K, VKMOE_FORMAT_Q6_K, 0, false }

static const vkmoe_description V3 = {.hidden = 7168,
                                     .experts = 256,
                                     .top_k = 8,
                                     .routed = EXPERTS,
                                     .shared = EXPERTS,
                                     .scoring = VKMOE_SCORING_SIGMOID,
                                     .selection_biased = true,
                                     .groups = 8,
                                     .groups_kept = 4,
                                     .group_best = 2};

static vkmoe_status time_plan(const char *folder, vkmoe_device **device, double *seconds,
                              vkmoe_error *error) {
    const vkmoe_plan *plan;
    VKMOE_TRY(vkmoe_device_open(&(vkmoe_device_params){.unprobed = true}, device, error));
    const clock_t start = clock();
    VKMOE_TRY(vkmoe_device_use_folder(*device, folder, error));
    VKMOE_TRY(vkmoe_device_plan(*device, &V3, &plan, error));
    *seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
    return VKMOE_OK;
}

int main(int count, char **arguments) {
    vkmoe_error error = {"usage: pipeline-time FOLDER"};
    vkmoe_device *first = NULL, *second = NULL;
    double cold, cached;
    const bool timed = count == 2 && time_plan(arguments[1], &first, &cold, &error) == VKMOE_OK &&
                       time_plan(arguments[1], &second, &cached, &error) == VKMOE_OK;
    vkmoe_device_close(first), vkmoe_device_close(second);
    if (!timed) {
        fprintf(stderr, "pipeline-time: %s\n", error.message);
        return 1;
    }
    const bool saves = 10 * cached < cold;
    printf("V3's pipelines: %.2f s cold, %.3f s from the cache on disk%s\n", cold, cached,
           saves ? "" : "  FAILED");
    return !saves;
}

/* Times synthetic work to find a device's ceilings. */
#include "gpu/workloads.h"
#include "runtime/memory.h"
#include "runtime/queue.h"
#include "util/clock.h"

#include <vkmoe/measure.h>

enum { MOST_UNITS = 32768 };

typedef struct effort {
    VkDeviceSize data_bytes;   /* far more than any cache holds */
    double submission_seconds; /* beside which submitting costs nothing */
    double seconds;            /* for one ceiling: idle clocks take 0.4 s to rise */
} effort;

static const effort ON_GPU = {1 << 30, 0.01, 0.5}, ON_CPU = {1 << 27, 0.005, 0.04};

/* The work doubles until a submission is long enough, and the best rate counts. */
static vkmoe_status best_rate(vkmoe_device *device, const vkmoe_workload *work, VkPipeline pipeline,
                              vkmoe_range data, const effort *spent, double *rate,
                              vkmoe_error *error) {
    double total = 0;
    /* The first submission may include compiling, so it does not count toward the time. */
    for (uint32_t units = 1, run = 0; run < 3 || total < spent->seconds; run++) {
        VKMOE_TRY(vkmoe_queue_begin(device, error));
        VKMOE_TRY(vkmoe_workload_record(device->context, device->open->commands, work, pipeline,
                                        data, units, error));
        const vkmoe_moment start = vkmoe_now();
        VKMOE_TRY(vkmoe_queue_finish(device, error));
        const double elapsed = vkmoe_seconds_since(start), seconds = VKMOE_MAX(elapsed, 1e-6);
        *rate = VKMOE_MAX(*rate, units * work->unit_work / seconds);
        if (run) total += seconds;
        if (seconds < spent->submission_seconds && units < MOST_UNITS) units *= 2;
    }
    return VKMOE_OK;
}

static vkmoe_status measure(vkmoe_device *device, vkmoe_workload_kind kind, vkmoe_range data,
                            effort spent, double *rate, vkmoe_error *error) {
    const vkmoe_context *context = device->context;
    const vkmoe_workload work = vkmoe_workload_choose(&context->capabilities, kind, data.bytes);
    if (work.kernel.shader == VKMOE_SHADER_NONE) return VKMOE_OK;
    if (kind == VKMOE_WORK_FILL) spent.seconds = 0;
    VkPipeline pipeline;
    VKMOE_TRY(vkmoe_pipeline_create(context, &work.kernel, &pipeline, error));
    const vkmoe_status status = best_rate(device, &work, pipeline, data, &spent, rate, error);
    context->vk.DestroyPipeline(context->device, pipeline, context->allocator);
    return status;
}

/* Finds the rate of each kind of work up to `last`, on a buffer in this memory. */
static vkmoe_status measure_all(vkmoe_device *device, vkmoe_memory where, vkmoe_workload_kind last,
                                double *rates, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_device_check(device, error));
    const effort *spent = device->info.kind == VKMOE_DEVICE_SOFTWARE ? &ON_CPU : &ON_GPU;
    const VkDeviceSize bytes = where == VKMOE_ON_HOST
                                   ? spent->data_bytes / 4
                                   : VKMOE_MIN(spent->data_bytes, device->info.memory_bytes / 4);
    vkmoe_buffer data = {0};
    vkmoe_status status = vkmoe_buffer_reserve(device, &data, bytes, where, error);
    for (uint32_t kind = 0; status == VKMOE_OK && kind <= (uint32_t)last; kind++)
        status =
            measure(device, (vkmoe_workload_kind)kind, data.range, *spent, &rates[kind], error);
    vkmoe_buffer_release(device, &data);
    return status;
}

vkmoe_status vkmoe_device_measure(vkmoe_device *device, vkmoe_ceilings *ceilings,
                                  vkmoe_error *error) {
    VKMOE_REQUIRE(device, error);
    VKMOE_REQUIRE(ceilings, error);
    double rates[VKMOE_WORK_COUNT] = {0};
    VKMOE_TRY(measure_all(device, VKMOE_ON_DEVICE, VKMOE_WORK_COUNT - 1, rates, error));
    *ceilings = (vkmoe_ceilings){rates[VKMOE_WORK_READ], rates[VKMOE_WORK_PLAIN],
                                 rates[VKMOE_WORK_MATRIX], 1 / rates[VKMOE_WORK_EMPTY]};
    return VKMOE_OK;
}

vkmoe_status vkmoe_device_measure_host(vkmoe_device *device, double *bytes_per_second,
                                       vkmoe_error *error) {
    VKMOE_REQUIRE(device, error);
    VKMOE_REQUIRE(bytes_per_second, error);
    double rates[VKMOE_WORK_COUNT] = {0};
    const vkmoe_status status = measure_all(device, VKMOE_ON_HOST, VKMOE_WORK_READ, rates, error);
    *bytes_per_second = rates[VKMOE_WORK_READ];
    return status;
}

/* A member takes a step in one submission, unless that would be too long for a watchdog, and the
 * host waits only at its end. Experts in host memory are read where they lie. */
#include "runtime/model/steps.h"

#include "runtime/pace.h"
#include "runtime/placement/adapt.h"
#include "runtime/queue.h"
#include "runtime/slice.h"
#include <math.h>
#include <string.h>

/* One member's part of a step. The staging holds the inputs, then the routing and the captured
 * tokens, as the device's `tokens` do, and then the predictions and the bulk: the state on its way,
 * or the logits. */
typedef struct turn {
    vkmoe_model *model;
    const vkmoe_share *share;
    uint32_t span_count;
    VkDeviceSize routing_at, predictions_at, bulk_at;
    vkmoe_range arriving, leaving; /* what the bulk is copied to, and from */
    vkmoe_step step;
} turn;

/* Whether the host must see the layer's routing, to move its experts. */
static bool moves(const vkmoe_layer *layer) {
    return layer->description.experts > 1 && !vkmoe_layer_is_whole(layer);
}

static double projection_weights(const vkmoe_architecture *m) {
    double weights = 0;
    for (vkmoe_projection i = 0; i < VKMOE_PROJECTION_COUNT; i++) {
        const vkmoe_projection_shape shape = vkmoe_projection_get_shape(m, i);
        weights += (double)shape.count * shape.rows * shape.columns;
    }
    return weights;
}

static double key_flops(const vkmoe_attention *a) {
    return 2.0 * a->heads * (vkmoe_key_columns(a) + vkmoe_value_columns(a));
}

double vkmoe_model_token_flops(const vkmoe_model *model, uint32_t positions) {
    const vkmoe_architecture *m = model->architecture;
    double widest = 0;
    for (const vkmoe_model_layer *at = model->layers; at < model->layers + m->layers; at++) {
        const vkmoe_description *d = &at->varied.description;
        widest = fmax(widest, (double)d->top_k * d->routed.width + d->shared.width);
    }
    return 6 * widest * m->hidden + 2 * projection_weights(m) +
           positions * key_flops(&m->attention);
}

/* What a layer is sure to do besides its MLP. */
static vkmoe_work work_beside(const turn *t, uint32_t layer) {
    const vkmoe_architecture *m = t->model->architecture;
    const vkmoe_attention *a = &m->attention;
    const vkmoe_step_shape *shape = &t->step.shape;
    const uint32_t window = m->blocks[layer].window ? m->blocks[layer].window : UINT32_MAX;
    vkmoe_work work = {2 * projection_weights(m) * shape->tokens,
                       (double)t->share->part_ranges[layer].bytes};
    for (const vkmoe_span *span = t->model->spans; span < t->model->spans + t->span_count; span++) {
        const double keys = VKMOE_MIN(span->first + span->tokens / 2, window);
        work.flops += keys * span->tokens * key_flops(a);
        work.bytes += keys * 2 * a->kv_heads * vkmoe_cached_columns(a);
    }
    if (layer + 1 < m->layers || !shape->outputs) return work;
    work.flops += 2.0 * shape->outputs * m->vocabulary * m->hidden;
    for (uint32_t run = 0; run < vkmoe_count_runs(m); run++)
        work.bytes += (double)t->share->part_ranges[vkmoe_run_of(m, true, run).part].bytes;
    return work;
}

static VkDeviceSize after(VkDeviceSize at, VkDeviceSize bytes) {
    return at + VKMOE_ROUND_UP(bytes, VKMOE_ATOM_BYTES);
}

static VkDeviceSize routing_bytes(const vkmoe_layer *layer, uint32_t tokens) {
    return moves(layer) ? sizeof(int32_t) * tokens * layer->description.top_k : 0;
}

/* Buffers that grow lose their contents, so this comes before anything is staged. */
static vkmoe_status make_room(turn *t, bool with_logits, vkmoe_error *error) {
    const vkmoe_share *share = t->share;
    const vkmoe_model_sizes *sizes = t->model->sizes;
    vkmoe_device *device = share->device;
    uint32_t tokens = 0, outputs = 0;
    for (uint32_t i = 0; i < t->span_count; i++)
        tokens += t->model->spans[i].tokens, outputs += t->model->spans[i].outputs;
    const vkmoe_range state = vkmoe_buffer_part(
        &share->state, 0, sizeof(float) * tokens * t->model->architecture->hidden);
    VkDeviceSize at = t->routing_at = after(0, sizes->input_bytes);
    for (uint32_t i = share->first_layer; i < share->end_layer; i++) {
        vkmoe_model_layer *layer = &t->model->layers[i];
        layer->routing_at = at, at = after(at, routing_bytes(&layer->varied, tokens));
        layer->input_at = at, at = after(at, layer->captured ? state.bytes : 0);
        if (i == share->first_layer || layer->varied.plan != layer[-1].varied.plan)
            VKMOE_TRY(vkmoe_slices_reserve(&layer->varied, tokens, 0, error));
    }
    t->predictions_at = at, t->bulk_at = after(at, sizes->prediction_bytes);
    if (share->first_layer) t->arriving = state;
    if (!share->logits.range.buffer) t->leaving = state;
    else if (with_logits)
        t->leaving =
            vkmoe_buffer_part(&share->logits, 0, sizeof(float) * outputs * sizes->logit_stride);
    VKMOE_TRY(vkmoe_buffer_reserve(device, &device->tokens, at, VKMOE_ON_DEVICE, error));
    return vkmoe_buffer_reserve(device, &device->staging,
                                after(t->bulk_at, VKMOE_MAX(t->arriving.bytes, t->leaving.bytes)),
                                VKMOE_FOR_STAGING, error);
}

static void set_ranges(turn *t) {
    const vkmoe_share *share = t->share;
    const vkmoe_device *device = share->device;
    vkmoe_step *step = &t->step;
    step->parts = share->part_ranges, step->layers = t->model->step_layers;
    step->inputs = vkmoe_buffer_part(&device->tokens, 0, step->shape.input_bytes);
    step->state = share->state.range, step->scratch = share->scratch.range;
    step->logits = share->logits.range, step->no_shared = t->model->no_shared;
    step->predictions = vkmoe_buffer_part(&device->staging, t->predictions_at,
                                          step->shape.outputs * sizeof(vkmoe_prediction));
    for (uint32_t i = share->first_layer; i < share->end_layer; i++) {
        const vkmoe_model_layer *layer = &t->model->layers[i];
        const vkmoe_layer *mlp = &layer->varied;
        const VkDeviceSize bytes = routing_bytes(mlp, step->shape.tokens);
        const vkmoe_range scratch = vkmoe_slices_scratch(mlp);
        vkmoe_step_layer *to = &t->model->step_layers[i];
        *to = (vkmoe_step_layer){mlp->plan, mlp->router, mlp->table, .cache = layer->cache.range};
        if (bytes) to->expert_ids = vkmoe_buffer_part(&device->tokens, layer->routing_at, bytes);
        if (layer->captured)
            to->mlp_input =
                vkmoe_buffer_part(&device->tokens, layer->input_at,
                                  sizeof(float) * step->shape.tokens * mlp->description.hidden);
        if (scratch.bytes > step->mlp_scratch.bytes) step->mlp_scratch = scratch;
    }
}

/* Leaves the last of its submissions open. */
static vkmoe_status record(turn *t, vkmoe_error *error) {
    const vkmoe_share *share = t->share;
    vkmoe_device *device = share->device;
    vkmoe_step *step = &t->step;
    set_ranges(t);
    VKMOE_TRY(vkmoe_queue_begin(device, error));
    vkmoe_queue_transfer(device, &device->staging, 0, step->inputs, false);
    vkmoe_queue_transfer(device, &device->staging, t->bulk_at, t->arriving, false);
    vkmoe_queue_barrier(device, VKMOE_TRANSFER, VKMOE_COMPUTE);
    for (uint32_t layer = share->first_layer;;) {
        step->first_layer = layer;
        while (layer < share->end_layer &&
               vkmoe_pace_admit(&t->model->layers[layer].varied, step->shape.tokens,
                                work_beside(t, layer)))
            layer++;
        step->layer_count = layer - step->first_layer;
        VKMOE_TRY(vkmoe_step_record(share->plan, device->open->commands, step, error));
        if (layer == share->end_layer) break;
        VKMOE_TRY(vkmoe_queue_submit(device, error));
        VKMOE_TRY(vkmoe_queue_begin(device, error));
    }
    const vkmoe_range routing =
        vkmoe_buffer_part(&device->tokens, t->routing_at, t->predictions_at - t->routing_at);
    if (routing.bytes || t->leaving.bytes)
        vkmoe_queue_barrier(device, VKMOE_COMPUTE, VKMOE_TRANSFER);
    vkmoe_queue_transfer(device, &device->staging, t->routing_at, routing, true);
    vkmoe_queue_transfer(device, &device->staging, t->bulk_at, t->leaving, true);
    vkmoe_queue_share(device, &device->staging, t->predictions_at, step->predictions.bytes, true);
    return VKMOE_OK;
}

/* Most tokens of a reply need the same commands as the one before. Plans with switches may not have
 * lasted since then. */
static vkmoe_status submit(turn *t, vkmoe_share *share, vkmoe_error *error) {
    vkmoe_device *device = share->device;
    const vkmoe_recorded wanted = {t->step.shape, t->leaving.bytes, t->bulk_at};
    const bool plain = !t->model->switched && !t->model->captured_layers;
    if (device->repeatable == share && plain && !memcmp(&wanted, &share->recorded, sizeof wanted))
        return vkmoe_queue_repeat(device, error);
    VKMOE_TRY(record(t, error));
    VKMOE_TRY(vkmoe_queue_submit(device, error));
    if (plain && t->step.first_layer == share->first_layer)
        device->repeatable = share, share->recorded = wanted;
    return VKMOE_OK;
}

static vkmoe_status follow_routing(const turn *t, vkmoe_error *error) {
    for (uint32_t i = t->share->first_layer; i < t->share->end_layer; i++) {
        const vkmoe_model_layer *layer = &t->model->layers[i];
        const size_t picks = routing_bytes(&layer->varied, t->step.shape.tokens) / sizeof(int32_t);
        const int32_t *ids = (int32_t *)(t->share->device->staging.mapped + layer->routing_at);
        if (!picks) continue;
        vkmoe_set_count_picks(layer->varied.set, ids, picks, true);
        VKMOE_TRY(vkmoe_set_adapt(layer->varied.set, ids, picks, error));
    }
    return VKMOE_OK;
}

/* Takes the state from the results of the member before, and puts its own in their place. */
static vkmoe_status take_turn(vkmoe_model *model, vkmoe_share *share, uint32_t count,
                              bool with_logits, vkmoe_step_results *results, vkmoe_error *error) {
    turn t = {.model = model, .share = share, .span_count = count};
    VKMOE_TRY(make_room(&t, with_logits, error));
    uint8_t *staged = share->device->staging.mapped;
    VKMOE_TRY(vkmoe_step_prepare(share->plan, model->spans, count, staged, &t.step.shape, error));
    if (t.arriving.bytes) memcpy(staged + t.bulk_at, results->rows, t.arriving.bytes);
    VKMOE_TRY(submit(&t, share, error));
    VKMOE_TRY(vkmoe_queue_wait(share->device, error));
    *results = (vkmoe_step_results){(const vkmoe_prediction *)(staged + t.predictions_at),
                                    (const float *)(staged + t.bulk_at)};
    return follow_routing(&t, error);
}

vkmoe_status vkmoe_model_step(vkmoe_model *model, uint32_t count, bool with_logits,
                              vkmoe_step_results *results, vkmoe_error *error) {
    for (vkmoe_share *share = model->shares; share < model->shares + model->share_count; share++)
        VKMOE_TRY_ON(share->device,
                     vkmoe_queue_drain(model->device, take_turn(model, share, count, with_logits,
                                                                results, error)));
    return VKMOE_OK;
}

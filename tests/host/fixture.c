#include "host/fixture.h"

#include <stdlib.h>
#include <vkmoe/generate.h>
#include <vkmoe/reference.h>

enum { EXPERTS = 6, MOST_EXPERTS = 8, STAGING_BYTES = 1 << 20 };

/* One format and one width throughout, so that lavapipe has few kernels to compile. */
#define EXPERT                                                                                     \
    { 64, VKMOE_FORMAT_F16, VKMOE_FORMAT_F16, VKMOE_FORMAT_F16, .biased = true }
#define LAYER(size)                                                                                \
    {                                                                                              \
        .hidden = (size), .experts = EXPERTS, .top_k = 2, .routed = EXPERT, .shared = EXPERT,      \
        .shared_gated = true                                                                       \
    }
const vkmoe_description DESCRIPTIONS[LAYERS] = {[SMALL] = LAYER(64), [WIDE] = LAYER(160)};

static vkmoe_context *shared_context;
static layer layers[LAYERS];
static VkDeviceSize kept_bytes;

static void close_fixture(void) {
    for (uint32_t i = 0; i < LAYERS; i++) layer_free(&layers[i]);
    vkmoe_context_destroy(shared_context);
}

const vkmoe_context *fixture_open(const vkmoe_context_params *params) {
    shared_context = engine_context(params);
    atexit(close_fixture);
    return shared_context;
}

static void after_test(void) {
    engine.used_bytes = kept_bytes;
    const struct engine before = engine;
    *engine.complaint = 0;
    ck_assert_msg(!*before.complaint, "validation: %s", before.complaint);
}

TCase *fixture_case(Suite *suite, const char *name) {
    setenv("CK_FORK", "no", 1); /* a device does not survive a fork */
    TCase *tests = tcase_create(name);
    suite_add_tcase(suite, tests);
    tcase_add_checked_fixture(tests, NULL, after_test);
    return tests;
}

const layer *fixture_layer(uint32_t which) {
    layer *l = &layers[which];
    if (l->plan) return l;
    *l = layer_make(shared_context, &DESCRIPTIONS[which]);
    VkCommandBuffer commands = engine_begin(VK_NULL_HANDLE);
    layer_record_upload(l, commands);
    engine_finish(commands);
    kept_bytes = engine.used_bytes;
    return l;
}

layer layer_make(const vkmoe_context *context, const vkmoe_description *description) {
    layer l = {0};
    ASSERT_OK(vkmoe_weights_generate(description, NULL, &l.weights, &error));
    ASSERT_OK(vkmoe_plan_create(context, description, NULL, &l.plan, &error));
    return l;
}

static vkmoe_range record_part(const layer *l, VkCommandBuffer commands, uint32_t part,
                               VkDeviceSize bytes, vkmoe_staging *staging) {
    vkmoe_upload upload = {.weights = l->weights, .part = part, .destination = engine_take(bytes)};
    ASSERT_OK(vkmoe_upload_record(l->plan, commands, &upload, staging, &error));
    ck_assert(upload.done);
    return upload.destination;
}

void layer_record_upload(layer *l, VkCommandBuffer commands) {
    const vkmoe_description *d = &l->weights->description;
    const vkmoe_sizes sizes = vkmoe_description_get_sizes(d);
    vkmoe_staging staging = {.range = engine_take(STAGING_BYTES)};
    staging.mapped = engine_bytes(staging.range);
    vkmoe_range experts[MOST_EXPERTS], shared = {0};
    ck_assert_uint_le(d->experts, MOST_EXPERTS);
    for (uint32_t i = 0; i < d->experts; i++)
        experts[i] = record_part(l, commands, i, sizes.expert_bytes, &staging);
    if (d->shared.width)
        shared = record_part(l, commands, VKMOE_PART_SHARED, sizes.shared_bytes, &staging);
    l->router = record_part(l, commands, VKMOE_PART_ROUTER, sizes.router_bytes, &staging);
    l->table = engine_take(sizes.table_bytes);
    ASSERT_OK(vkmoe_table_record(l->plan, commands, experts, shared, l->table, &error));
}

void layer_free(const layer *l) {
    vkmoe_plan_destroy(l->plan);
    vkmoe_weights_destroy(l->weights);
}

vkmoe_range span(vkmoe_range first, vkmoe_range last) {
    return (vkmoe_range){first.buffer, first.offset, last.offset + last.bytes - first.offset};
}

frame frame_make(const layer *l, uint32_t tokens, uint32_t scratch_tokens, uint32_t flags) {
    const vkmoe_description *d = &l->weights->description;
    frame f = {.layer = l, .tokens = tokens};
    vkmoe_forward *forward = &f.forward;
    *forward =
        (vkmoe_forward){.tokens = tokens, .flags = flags, .router = l->router, .table = l->table};
    forward->input = engine_take(sizeof(float) * tokens * d->hidden);
    forward->output = engine_take(forward->input.bytes);
    forward->expert_ids = engine_take(sizeof(int32_t) * tokens * d->top_k);
    forward->expert_weights = engine_take(forward->expert_ids.bytes);
    f.count = engine_take(2 * sizeof(uint32_t));
    f.count.offset += sizeof(uint32_t), f.count.bytes -= sizeof(uint32_t); /* its least alignment */
    forward->scratch = engine_take(vkmoe_plan_get_scratch_bytes(l->plan, scratch_tokens));
    f.results = span(forward->output, forward->expert_weights);
    f.all = span(forward->input, forward->scratch);
    memset(engine_bytes(f.all), SPOILED, f.all.bytes);
    frame_fill(&f, 1);
    return f;
}

static vkmoe_batch batch_of(const frame *f, uint32_t first, uint32_t end) {
    const vkmoe_description *d = &f->layer->weights->description;
    const vkmoe_forward *forward = &f->forward;
    return (vkmoe_batch){
        .tokens = end - first,
        .flags = forward->flags,
        .input = (float *)engine_bytes(forward->input) + first * d->hidden,
        .output = (float *)engine_bytes(forward->output) + first * d->hidden,
        .expert_ids = (int32_t *)engine_bytes(forward->expert_ids) + first * d->top_k,
        .expert_weights = (float *)engine_bytes(forward->expert_weights) + first * d->top_k};
}

void frame_fill(const frame *f, uint64_t seed) {
    memset(engine_bytes(f->results), SPOILED, f->results.bytes);
    vkmoe_values_generate(seed, engine_bytes(f->forward.input),
                          f->forward.input.bytes / sizeof(float));
    if (!(f->forward.flags & VKMOE_FORWARD_GIVEN_ROUTING)) return;
    vkmoe_batch routing = batch_of(f, 0, f->tokens);
    routing.flags = VKMOE_FORWARD_ROUTE_ONLY;
    ASSERT_OK(vkmoe_reference_run(f->layer->weights, &routing, &error));
}

void frame_set_count(const frame *f, uint32_t count) {
    memcpy(engine_bytes(f->count), &count, sizeof count);
}

void frame_set_timed(frame *f) {
    f->forward.query_pool = engine.timestamps, f->forward.query_count = ENGINE_QUERIES;
}

void frame_record(const frame *f, VkCommandBuffer commands) {
    if (f->forward.query_pool)
        vkCmdResetQueryPool(commands, f->forward.query_pool, 0, ENGINE_QUERIES);
    ASSERT_OK(vkmoe_forward_record(f->layer->plan, commands, &f->forward, &error));
}

void frame_run(const frame *f) {
    VkCommandBuffer commands = engine_begin(VK_NULL_HANDLE);
    frame_record(f, commands);
    engine_finish(commands);
}

bool is_spoiled(const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (((const uint8_t *)bytes)[i] != SPOILED) return false;
    return true;
}

static bool is_spoiled_outside(const frame *f, vkmoe_range array, uint32_t first, uint32_t end) {
    const size_t row_bytes = array.bytes / f->tokens;
    const uint8_t *rows = engine_bytes(array);
    return is_spoiled(rows, first * row_bytes) &&
           is_spoiled(rows + end * row_bytes, (f->tokens - end) * row_bytes);
}

void frame_verify(const frame *f, uint32_t first, uint32_t end) {
    const vkmoe_forward *forward = &f->forward;
    const vkmoe_batch batch = batch_of(f, first, end);
    vkmoe_verdict verdict;
    ASSERT_OK(vkmoe_reference_verify(f->layer->weights, &batch, &verdict, &error));
    ck_assert_msg(verdict.passed, "tokens %u to %u: %u are misrouted, and the error is %.1e", first,
                  end, verdict.misrouted, verdict.error);
    const bool outputs = !(forward->flags & VKMOE_FORWARD_ROUTE_ONLY);
    ck_assert(is_spoiled_outside(f, forward->output, first, outputs ? end : first));
    if (forward->flags & VKMOE_FORWARD_GIVEN_ROUTING) return;
    ck_assert(is_spoiled_outside(f, forward->expert_ids, first, end));
    ck_assert(is_spoiled_outside(f, forward->expert_weights, first, end));
}

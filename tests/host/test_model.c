/* A whole model in a frame loop: a token spread over frames, and one recording for many tokens. */
#include "host/hazards.h"
#include "model/models.h"

#include <stdio.h>
#include <vkmoe/core_model.h>

enum { MODEL_LAYERS = 3, MOST_PARTS = 16, CONTEXT = 360, STEP_TOKENS = 100, OUTPUTS = 40 };

/* Too small for a layer's part, so that uploads go on over several submissions. */
enum { STAGING_BYTES = 16 << 10 };

static const vkmoe_context *context;

static struct {
    vkmoe_model_weights *weights;
    vkmoe_model_plan *plan;
    const vkmoe_model_sizes *sizes;
    layer mlps[MODEL_LAYERS];
    vkmoe_range parts[MOST_PARTS];
    vkmoe_step_layer layers[MODEL_LAYERS];
    vkmoe_step step;
    /* Each spans several of the step's ranges. `all` is everything but the weights. */
    vkmoe_range all, results, scratch;
    int32_t ids[CONTEXT];
    float *expected;
} m;

/* The spy's tape then holds this command buffer alone. */
static VkCommandBuffer begin(void) {
    spy_rewind();
    return engine_begin(VK_NULL_HANDLE);
}

static void upload_part(uint32_t part, vkmoe_staging *staging) {
    m.parts[part] = engine_take(vkmoe_model_plan_get_part_bytes(m.plan, part));
    vkmoe_upload upload = {.part = part, .destination = m.parts[part]};
    while (!upload.done) {
        VkCommandBuffer commands = begin();
        ASSERT_OK(vkmoe_model_upload_record(m.plan, commands, m.weights, &upload, staging, &error));
        engine_finish(commands);
        staging->used_bytes = 0;
    }
}

static void upload_mlp(uint32_t index) {
    layer *mlp = &m.mlps[index];
    *mlp = (layer){(vkmoe_weights *)&m.weights->blocks[index].mlp,
                   .plan = m.mlps[vkmoe_model_plan_find_like(m.plan, index)].plan};
    if (!mlp->plan)
        ASSERT_OK(vkmoe_plan_create(context, &mlp->weights->description, NULL, &mlp->plan, &error));
    VkCommandBuffer commands = begin();
    layer_record_upload(mlp, commands);
    engine_finish(commands);
    m.layers[index] = (vkmoe_step_layer){.plan = mlp->plan, mlp->router, mlp->table};
}

static void take_ranges(void) {
    vkmoe_step *step = &m.step;
    *step = (vkmoe_step){.parts = m.parts, .layers = m.layers};
    step->inputs = engine_take(m.sizes->input_bytes);
    VkDeviceSize mlp_bytes = 0;
    for (uint32_t i = 0; i < MODEL_LAYERS; i++) {
        m.layers[i].cache = engine_take(m.sizes->cache_bytes);
        const VkDeviceSize bytes = vkmoe_plan_get_scratch_bytes(m.layers[i].plan, STEP_TOKENS);
        if (bytes > mlp_bytes) mlp_bytes = bytes;
    }
    step->state = engine_take(m.sizes->state_bytes);
    step->logits = engine_take(m.sizes->logit_bytes);
    step->predictions = engine_take(m.sizes->prediction_bytes);
    step->scratch = engine_take(m.sizes->scratch_bytes);
    step->mlp_scratch = engine_take(mlp_bytes);
    m.all = span(step->inputs, step->mlp_scratch);
    m.results = span(step->logits, step->predictions);
    m.scratch = span(step->scratch, step->mlp_scratch);
}

static void spoil(vkmoe_range range) { memset(engine_bytes(range), SPOILED, range.bytes); }

static void load(bool latent) {
    test_model model = latent ? latent_model() : grouped_model();
    model.architecture.layers = MODEL_LAYERS;
    model.blocks[2] = model.blocks[1], model.blocks[2].window = 0;
    memset(&m, 0, sizeof m);
    m.weights = generate_model(model);
    const vkmoe_model_capacity capacity = {CONTEXT, 1, STEP_TOKENS, OUTPUTS};
    ASSERT_OK(
        vkmoe_model_plan_create(context, &m.weights->architecture, &capacity, &m.plan, &error));
    m.sizes = vkmoe_model_plan_get_sizes(m.plan);
    ck_assert_uint_le(m.sizes->parts, MOST_PARTS);
    ck_assert_uint_eq(vkmoe_model_plan_get_part_bytes(m.plan, m.sizes->parts), 0);
    ck_assert_uint_eq(vkmoe_model_plan_find_like(m.plan, 2), 1);
    vkmoe_staging staging = {.range = engine_take(STAGING_BYTES)};
    staging.mapped = engine_bytes(staging.range);
    for (uint32_t part = 0; part < m.sizes->parts; part++) upload_part(part, &staging);
    for (uint32_t i = 0; i < MODEL_LAYERS; i++) upload_mlp(i);
    take_ranges();
    random_ids(1, model.architecture.vocabulary, m.ids, CONTEXT);
    m.expected = reference_logits(m.weights, m.ids, CONTEXT);
}

static void load_grouped(void) { load(false); }
static void load_latent(void) { load(true); }
static void spoil_all(void) { spoil(m.all); }

static void unload(void) {
    for (uint32_t i = 0; i < MODEL_LAYERS; i++)
        if (vkmoe_model_plan_find_like(m.plan, i) == i) vkmoe_plan_destroy(m.mlps[i].plan);
    vkmoe_model_plan_destroy(m.plan);
    vkmoe_model_weights_destroy(m.weights);
    free(m.expected);
}

static vkmoe_span span_of(const int32_t *ids, uint32_t first, uint32_t tokens, uint32_t outputs) {
    return (vkmoe_span){.ids = ids, .length = first + tokens, first, tokens, outputs};
}

static void prepare(vkmoe_span taken) {
    ASSERT_OK(
        vkmoe_step_prepare(m.plan, &taken, 1, engine_bytes(m.step.inputs), &m.step.shape, &error));
}

/* One frame, between which the host has used the scratch for something else. It names only the
 * layers that it records. */
static void run_layers(uint32_t first, uint32_t count) {
    vkmoe_step_layer own[MODEL_LAYERS] = {0};
    memcpy(own + first, m.layers + first, (count ? count : MODEL_LAYERS - first) * sizeof *own);
    vkmoe_step piece = m.step;
    piece.layers = own, piece.first_layer = first, piece.layer_count = count;
    spoil(m.scratch);
    VkCommandBuffer commands = begin();
    ASSERT_OK(vkmoe_step_record(m.plan, commands, &piece, &error));
    engine_finish(commands);
}

static void run_prompt(uint32_t length) {
    for (uint32_t at = 0; at < length; at += STEP_TOKENS) {
        prepare(span_of(m.ids, at, length - at < STEP_TOKENS ? length - at : STEP_TOKENS, 0));
        run_layers(0, 0);
    }
}

/* Checks each prediction against its logits, and packs those into `rows`. */
static void read_outputs(float *rows) {
    const size_t vocabulary = m.weights->architecture.vocabulary;
    const vkmoe_prediction *predictions = engine_bytes(m.step.predictions);
    for (size_t row = 0; row < m.step.shape.outputs; row++) {
        const float *logits = (float *)engine_bytes(m.step.logits) + row * m.sizes->logit_stride;
        memcpy(rows + row * vocabulary, logits, vocabulary * sizeof *logits);
        ck_assert_uint_lt((uint32_t)predictions[row].id, vocabulary);
        for (size_t id = 0; id < vocabulary; id++)
            ck_assert(logits[id] <= logits[predictions[row].id]);
        ck_assert(predictions[row].log_probability < 0);
    }
}

static void expect_reference(const float *rows, uint32_t first, uint32_t count) {
    const uint32_t vocabulary = m.weights->architecture.vocabulary;
    expect_close_logits(rows, m.expected + (size_t)first * vocabulary, count, vocabulary);
}

/* engine_take leaves a gap before each range. */
static void expect_untouched_gaps(void) {
    const vkmoe_range ranges[] = {m.layers[0].cache, m.layers[1].cache,  m.step.state,
                                  m.step.logits,     m.step.predictions, m.step.scratch,
                                  m.step.mlp_scratch};
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++)
        ck_assert_msg(is_spoiled((uint8_t *)engine_bytes(ranges[i]) - 16, 16), "gap %zu", i);
}

static uint8_t *copy_of(vkmoe_range range) {
    uint8_t *copy = malloc(range.bytes);
    ck_assert_ptr_nonnull(copy);
    return memcpy(copy, engine_bytes(range), range.bytes);
}

/* One token at a short context and at a long one, a few tokens, and many. */
static const struct {
    uint32_t first, tokens;
} STEPS[] = {{7, 1}, {CONTEXT - 1, 1}, {300, 5}, {50, OUTPUTS}};

enum { STEP_COUNT = sizeof STEPS / sizeof *STEPS, MOST_LOGITS = CONTEXT * 128 };

static float rows[MOST_LOGITS];

START_TEST(a_step_over_several_frames_equals_the_whole) {
    for (size_t s = 0; s < STEP_COUNT; s++) {
        run_prompt(STEPS[s].first);
        prepare(span_of(m.ids, STEPS[s].first, STEPS[s].tokens, STEPS[s].tokens));
        spoil(m.step.state), spoil(m.results);
        uint8_t *start = copy_of(m.all);
        run_layers(0, 0);
        read_outputs(rows);
        expect_reference(rows, STEPS[s].first, STEPS[s].tokens);
        const vkmoe_range lasting = span(m.step.inputs, m.step.predictions);
        uint8_t *whole = copy_of(lasting);
        /* Each bit ends a frame after one layer. */
        for (uint32_t cuts = 1; cuts < 1U << (MODEL_LAYERS - 1); cuts++) {
            memcpy(engine_bytes(m.all), start, m.all.bytes);
            uint32_t first = 0;
            for (uint32_t end = 1; end < MODEL_LAYERS; end++)
                if (cuts >> (end - 1) & 1) run_layers(first, end - first), first = end;
            ck_assert(is_spoiled(engine_bytes(m.results), m.results.bytes));
            run_layers(first, 0);
            ck_assert_msg(memcmp(engine_bytes(lasting), whole, lasting.bytes) == 0,
                          "step %zu: cuts %#x give other bytes", s, cuts);
        }
        free(start), free(whole);
    }
    expect_untouched_gaps();
}
END_TEST

START_TEST(a_command_buffer_serves_every_token_of_its_shape) {
    const size_t vocabulary = m.weights->architecture.vocabulary;
    vkmoe_step_shape recorded = {0};
    VkCommandBuffer commands = VK_NULL_HANDLE;
    uint32_t recordings = 0;
    for (uint32_t at = 0; at < CONTEXT; at++) {
        prepare(span_of(m.ids, at, 1, 1));
        if (memcmp(&recorded, &m.step.shape, sizeof recorded) != 0) {
            commands = begin();
            ASSERT_OK(vkmoe_step_record(m.plan, commands, &m.step, &error));
            engine_end(commands);
            recorded = m.step.shape, recordings++;
        }
        spoil(m.results);
        engine_submit(commands);
        read_outputs(rows + at * vocabulary);
    }
    for (uint32_t at = 0; at < CONTEXT; at += 30) expect_reference(rows + at * vocabulary, at, 30);
    ck_assert_uint_le(recordings, CONTEXT / 20);
}
END_TEST

/* The tape runs on what the same step left from other ids. */
START_TEST(a_step_has_no_hazard) {
    int32_t others[CONTEXT];
    random_ids(2, m.weights->architecture.vocabulary, others, CONTEXT);
    const frame f = {.forward.scratch = m.scratch, .all = m.all};
    for (size_t s = 0; s < STEP_COUNT; s++) {
        run_prompt(STEPS[s].first);
        prepare(span_of(others, STEPS[s].first, STEPS[s].tokens, STEPS[s].tokens));
        run_layers(0, 0);
        prepare(span_of(m.ids, STEPS[s].first, STEPS[s].tokens, STEPS[s].tokens));
        uint8_t *before = copy_of(m.all);
        const hazard found = hazard_find(&f, &spy.tape, before);
        ck_assert_msg(!found, "step %zu has hazard %d", s, found);
        read_outputs(rows);
        expect_reference(rows, STEPS[s].first, STEPS[s].tokens);
        free(before);
    }
}
END_TEST

#define BAD_STEP(change, words)                                                                    \
    do {                                                                                           \
        vkmoe_step step = m.step;                                                                  \
        vkmoe_step_layer layers[MODEL_LAYERS];                                                     \
        vkmoe_range parts[MOST_PARTS];                                                             \
        step.layers = memcpy(layers, m.layers, sizeof layers);                                     \
        step.parts = memcpy(parts, m.parts, sizeof parts);                                         \
        (void)(change);                                                                            \
        ASSERT_REFUSED(vkmoe_step_record(m.plan, commands, &step, &error), VKMOE_ERROR_ARGUMENT,   \
                       words);                                                                     \
        ck_assert_msg(!spy.tape.length, "%s: commands were recorded", #change);                    \
    } while (0)

/* Most faults are in the last layer, which a recording reaches last. */
START_TEST(a_refused_step_records_nothing) {
    prepare(span_of(m.ids, 0, 3, 1));
    VkCommandBuffer commands = begin();
    BAD_STEP(layers[2].cache.bytes -= 16, "cache");
    BAD_STEP(layers[2].cache.offset += 4, "cache");
    BAD_STEP(layers[2].plan = NULL, "plan");
    BAD_STEP(layers[2].plan = layers[0].plan, "plan");
    BAD_STEP(layers[2].table = (vkmoe_range){0}, "table");
    BAD_STEP(layers[2].router.bytes = 16, "router");
    BAD_STEP(parts[m.sizes->parts - 1].bytes = 16, "part");
    BAD_STEP(step.logits.bytes = 16, "logits");
    BAD_STEP(step.predictions = (vkmoe_range){0}, "predictions");
    BAD_STEP(step.state.bytes = 16, "state");
    BAD_STEP(step.scratch.bytes = 16, "scratch");
    BAD_STEP(step.mlp_scratch.bytes = 16, "scratch");
    BAD_STEP(step.inputs = (vkmoe_range){0}, "inputs");
    BAD_STEP(step.first_layer = MODEL_LAYERS, "layer");
    BAD_STEP((step.first_layer = 1, step.layer_count = UINT32_MAX), "layer");
    BAD_STEP(step.shape.tokens = STEP_TOKENS + 1, "shape");
    BAD_STEP(step.shape.outputs = OUTPUTS + 1, "shape");
    engine_finish(commands);
}
END_TEST

#define BAD_SPAN(change, words)                                                                    \
    do {                                                                                           \
        vkmoe_span taken[] = {span_of(m.ids, 2, 50, 1), span_of(m.ids, 52, 1, 1)};                 \
        uint32_t count = 1;                                                                        \
        (void)(change);                                                                            \
        ASSERT_REFUSED(vkmoe_step_prepare(m.plan, taken, count, engine_bytes(m.step.inputs),       \
                                          &m.step.shape, &error),                                  \
                       VKMOE_ERROR_ARGUMENT, words);                                               \
    } while (0)

START_TEST(bad_spans_are_refused) {
    BAD_SPAN(count = 2, "span_count is 2");
    BAD_SPAN(taken->sequence = 1, "sequence");
    BAD_SPAN(taken->ids = NULL, "ids");
    BAD_SPAN(taken->length = 51, "length is 51");
    BAD_SPAN(taken->first = UINT32_MAX, "first is 4294967295");
    BAD_SPAN(taken->tokens = 0, "tokens");
    BAD_SPAN(*taken = span_of(m.ids, 0, STEP_TOKENS + 1, 1), "tokens");
    BAD_SPAN(*taken = span_of(m.ids, CONTEXT - 1, 2, 1), "tokens is 2");
    BAD_SPAN(*taken = span_of(m.ids, 0, 2, 3), "outputs");
    BAD_SPAN(taken->outputs = OUTPUTS + 1, "outputs");
    BAD_SPAN(taken->sampling.min_p = 2, "min_p");
    const int32_t negative[52] = {[51] = -1};
    BAD_SPAN(taken->ids = negative, "ids[51] is -1");
}
END_TEST

Suite *test_suite(void) {
    /* On one thread, lavapipe's atomics come out in the same order each time. */
    setenv("LP_NUM_THREADS", "1", 1);
    engine_open(0);
    const vkmoe_context_params params = spy_params();
    context = fixture_open(&params);
    Suite *suite = suite_create("model");
    const bool software = engine.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    if (!software) puts("skipped the hazards: a GPU does not repeat itself byte for byte");
    for (int latent = 0; latent < 2; latent++) {
        TCase *tests = fixture_case(suite, latent ? "latent" : "grouped");
        tcase_add_unchecked_fixture(tests, latent ? load_latent : load_grouped, unload);
        tcase_add_checked_fixture(tests, spoil_all, NULL);
        tcase_add_test(tests, a_step_over_several_frames_equals_the_whole);
        tcase_add_test(tests, a_command_buffer_serves_every_token_of_its_shape);
        if (software) tcase_add_test(tests, a_step_has_no_hazard);
        tcase_add_test(tests, a_refused_step_records_nothing);
        tcase_add_test(tests, bad_spans_are_refused);
    }
    return suite;
}

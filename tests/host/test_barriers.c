/* The barriers inside a forward, against what its dispatches read and write. */
#include "host/hazards.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct scene {
    uint32_t tokens, flags;
    uint32_t chunk_tokens; /* that the scratch is for. 0: all */
    bool counted;          /* with a token count */
    bool by_pass, timed;
} scene;

/* Each is shown with each layer, for 1 token, 5 tokens and many. */
static const scene SCENES[] = {
    {.flags = VKMOE_FORWARD_RESIDUAL},
    {.flags = VKMOE_FORWARD_NO_SHARED},
    {.flags = VKMOE_FORWARD_GIVEN_ROUTING},
    {.flags = VKMOE_FORWARD_ROUTE_ONLY},
    {.counted = true},
    {.by_pass = true},
    {.timed = true},
};
static const uint32_t TOKENS[] = {1, 5, MANY};

/* Chunks of one token, chunks of a few, and unequal chunks of many. */
static const scene CHUNKED[] = {
    {.tokens = 3, .chunk_tokens = 1},
    {.tokens = 14, .chunk_tokens = 5},
    {.tokens = 2 * MANY + 51, .chunk_tokens = MANY},
    {.tokens = 2 * MANY + 51, .chunk_tokens = MANY, .counted = true},
    {.tokens = 2 * MANY + 51, .chunk_tokens = MANY, .flags = VKMOE_FORWARD_GIVEN_ROUTING},
    {.tokens = 2 * MANY + 51, .chunk_tokens = MANY, .flags = VKMOE_FORWARD_ROUTE_ONLY},
};

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

/* The least that a host is asked to put between the parts of a forward. */
static const command HOST_BARRIER = {.kind = COMMAND_BARRIER,
                                     .source_stages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                                     .destination_stages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                                     .source_access = VK_ACCESS_SHADER_WRITE_BIT,
                                     .destination_access =
                                         VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};

static bool matrix;
static frame f;
static tape recorded;
static uint8_t *before;

static void record_by_pass(void) {
    for (uint32_t pass = 0; pass < VKMOE_PASS_COUNT; pass++) {
        frame part = f;
        part.forward.first_pass = pass, part.forward.pass_count = 1;
        frame_run(&part);
        spy.tape.commands[spy.tape.length++] = HOST_BARRIER;
    }
}

/* Tapes a forward on other tokens, and keeps the scratch that it leaves. Returns how many tokens
 * the tape will then compute. */
static uint32_t stage(uint32_t which, scene s) {
    f = frame_make(fixture_layer(which), s.tokens, s.chunk_tokens ? s.chunk_tokens : s.tokens,
                   s.flags);
    if (s.counted) f.forward.token_count = f.count;
    if (s.timed) frame_set_timed(&f);
    frame_set_count(&f, s.tokens);
    spy_rewind();
    if (s.by_pass) record_by_pass();
    else frame_run(&f);
    recorded = spy.tape;

    const uint32_t count = s.counted ? s.tokens - s.tokens / 5 : s.tokens;
    frame_fill(&f, 2);
    frame_set_count(&f, count);
    before = malloc(f.all.bytes);
    ck_assert_ptr_nonnull(before);
    memcpy(before, engine_bytes(f.all), f.all.bytes);
    return count;
}

static void strike(void) {
    free(before);
    before = NULL;
}

static void require_no_hazard(uint32_t which, scene s) {
    const uint32_t count = stage(which, s);
    ck_assert_int_eq(hazard_find(&f, &recorded, before), HAZARD_NONE);
    frame_verify(&f, 0, count);
}

START_TEST(a_forward_has_no_hazard) {
    scene s = SCENES[_i / LAYERS / COUNT(TOKENS)];
    s.tokens = TOKENS[_i / LAYERS % COUNT(TOKENS)];
    require_no_hazard(_i % LAYERS, s);
}
END_TEST

START_TEST(chunks_on_one_scratch_have_no_hazard) {
    require_no_hazard(_i % LAYERS, CHUNKED[_i / LAYERS]);
    ck_assert_uint_gt(vkmoe_plan_get_chunks(f.layer->plan, f.tokens, f.forward.scratch.bytes), 1);
}
END_TEST

static hazard hazard_without(uint32_t index) {
    static tape cut;
    cut = recorded;
    memmove(&cut.commands[index], &cut.commands[index + 1],
            (--cut.length - index) * sizeof(command));
    return hazard_find(&f, &cut, before);
}

/* Which also shows that no barrier is recorded for nothing. */
START_TEST(the_loss_of_any_barrier_is_noticed) {
    stage(_i % LAYERS, (scene){.tokens = TOKENS[_i / LAYERS]});
    uint32_t barriers = 0;
    for (uint32_t i = 0; i < recorded.length; i++) {
        if (recorded.commands[i].kind != COMMAND_BARRIER) continue;
        ck_assert_msg(hazard_without(i), "barrier %u is not missed", barriers);
        barriers++;
    }
    ck_assert_uint_gt(barriers, 0);
}
END_TEST

START_TEST(a_dispatch_beside_itself_is_noticed) {
    stage(WIDE, (scene){.tokens = 1});
    recorded.commands[1] = recorded.commands[0];
    recorded.length = 2;
    ck_assert_int_eq(hazard_find(&f, &recorded, before), HAZARD_WRITES_OVERLAP);
}
END_TEST

START_TEST(the_loss_of_any_mask_bit_is_noticed) {
    static const struct loss {
        VkFlags source_stage, source_access, destination_stage, destination_access;
        hazard hazard;
    } LOSSES[] = {
        {.source_stage = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, .hazard = HAZARD_WEAK_BARRIER},
        {.source_access = VK_ACCESS_SHADER_WRITE_BIT, .hazard = HAZARD_WEAK_BARRIER},
        {.destination_stage = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, .hazard = HAZARD_WEAK_BARRIER},
        {.destination_access = VK_ACCESS_SHADER_READ_BIT, .hazard = HAZARD_WEAK_BARRIER},
        {.destination_access = VK_ACCESS_SHADER_WRITE_BIT, .hazard = HAZARD_WEAK_BARRIER},
        {.destination_stage = VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT,
         .hazard = HAZARD_ARGUMENTS_UNSEEN},
        {.destination_access = VK_ACCESS_INDIRECT_COMMAND_READ_BIT,
         .hazard = HAZARD_ARGUMENTS_UNSEEN},
    };
    static tape weak;
    stage(WIDE, (scene){.tokens = MANY});
    for (const struct loss *loss = LOSSES; loss < LOSSES + COUNT(LOSSES); loss++) {
        weak = recorded;
        for (command *c = weak.commands; c < weak.commands + weak.length; c++) {
            c->source_stages &= ~loss->source_stage;
            c->source_access &= ~loss->source_access;
            c->destination_stages &= ~loss->destination_stage;
            c->destination_access &= ~loss->destination_access;
        }
        ck_assert_int_eq(hazard_find(&f, &weak, before), loss->hazard);
    }
}
END_TEST

START_TEST(the_scenes_take_the_paths_that_they_are_meant_to) {
    const vkmoe_plan *small = fixture_layer(SMALL)->plan, *wide = fixture_layer(WIDE)->plan;
    ck_assert_str_eq(vkmoe_plan_get_path(wide, 5), matrix ? "matvec-f16" : "matvec-f32");
    ck_assert_str_eq(vkmoe_plan_get_path(small, MANY), matrix ? "matrix-fused" : "tiles-f32");
    ck_assert_str_eq(vkmoe_plan_get_path(wide, MANY), matrix ? "matrix-shared" : "tiles-f32");
}
END_TEST

static Suite *skip(const char *why) {
    printf("skipped: %s\n", why);
    return NULL;
}

/* Without matrix kernels the device is minimal, so the two runs have no path in common. */
Suite *test_suite(void) {
    const char *variant = getenv("VKMOE_TEST_VARIANT");
    matrix = variant && strcmp(variant, "matrix") == 0;
    /* On one thread, lavapipe's atomics come out in the same order each time. */
    setenv("LP_NUM_THREADS", "1", 1);
    if (!engine_open(ENGINE_SOFTWARE | (matrix ? 0 : ENGINE_MINIMAL)))
        return skip("there is no software device, and a GPU does not repeat itself byte for byte");
    const vkmoe_context_params params = spy_params();
    const vkmoe_kernel_report kernels = vkmoe_context_get_kernels(fixture_open(&params));
    if (matrix && kernels.why_no_matrix) return skip(kernels.why_no_matrix);

    Suite *suite = suite_create("barriers");
    TCase *tests = fixture_case(suite, "barriers");
    tcase_add_checked_fixture(tests, NULL, strike);
    tcase_add_test(tests, the_scenes_take_the_paths_that_they_are_meant_to);
    tcase_add_loop_test(tests, a_forward_has_no_hazard, 0, COUNT(SCENES) * COUNT(TOKENS) * LAYERS);
    tcase_add_loop_test(tests, chunks_on_one_scratch_have_no_hazard, 0, COUNT(CHUNKED) * LAYERS);
    tcase_add_loop_test(tests, the_loss_of_any_barrier_is_noticed, 0, COUNT(TOKENS) * LAYERS);
    tcase_add_test(tests, a_dispatch_beside_itself_is_noticed);
    tcase_add_test(tests, the_loss_of_any_mask_bit_is_noticed);
    return suite;
}

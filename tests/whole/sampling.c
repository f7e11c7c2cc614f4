/* Draws stay among the ids that the rules keep, and follow their distribution. The host works both
 * out from the returned logits, by sorting. */
#include "whole/loaded.h"

enum { DRAWS_AT_ONCE = 64, HISTORY = 12, SMALL = 101, LARGE = 40001, TWINS = 4 };

typedef struct scene {
    uint32_t vocabulary, rounds;
    bool ties; /* runs of TWINS ids have one row of the head */
    vkmoe_sampling sampling;
} scene;

static const scene SCENES[] = {
    {SMALL, 16, false, {.temperature = 1}},
    {SMALL, 16, false, {.temperature = 0.4F}},
    {SMALL, 8, false, {.temperature = 5, .top_k = 7}},
    {SMALL, 1, false, {.temperature = 5, .top_k = 1}},
    {SMALL, 8, false, {.temperature = 1, .top_k = 5000, .top_p = 1}},
    {SMALL, 8, false, {.temperature = 1.5F, .top_p = 0.4F}},
    {SMALL, 1, false, {.temperature = 1, .top_p = 1e-6F}},
    {SMALL, 8, false, {.temperature = 2, .min_p = 0.4F}},
    {SMALL, 1, false, {.temperature = 1, .min_p = 1}},
    {SMALL, 8, false, {.temperature = 2, .top_k = 20, .top_p = 0.6F, .min_p = 0.1F}},
    {SMALL, 1, false, {.temperature = 1e-30F}},
    {SMALL, 1, false, {.repetition_penalty = 3}},
    {SMALL, 16, false, {.repetition_penalty = 1.8F, .temperature = 1}},
    {SMALL, 16, false, {.repetition_penalty = 0.2F, .repetition_window = 6, .temperature = 3}},
    {SMALL, 8, false, {.repetition_penalty = 9, .repetition_window = 5, 3, .top_k = 8}},
    {SMALL, 1, true, {.top_k = 3}},
    {SMALL, 8, true, {.temperature = 3, .top_k = TWINS + 1}},
    {SMALL, 8, true, {.temperature = 1, .top_p = 1e-3F}},
    {LARGE, 1, true, {.top_k = 3}},
    {LARGE, 6, false, {.temperature = 1}},
    {LARGE,
     4,
     false,
     {.repetition_penalty = 1.3F, .temperature = 0.8F, .top_k = 40, .top_p = 0.9F}},
    {LARGE, 4, false, {.temperature = 1.5F, .top_p = 0.5F}},
};

typedef struct candidate {
    int32_t id;
    double logit, share;
    uint32_t draws;
} candidate;

static int likeliest_first(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    return a->logit != b->logit ? (a->logit < b->logit) - (a->logit > b->logit) : a->id - b->id;
}

static uint32_t with_ties(const candidate *sorted, uint32_t kept, uint32_t most) {
    while (kept < most && sorted[kept].logit == sorted[kept - 1].logit) kept++;
    return kept;
}

static void share_out(candidate *sorted, uint32_t kept, double temperature) {
    double sum = 0;
    for (uint32_t i = 0; i < kept; i++)
        sum += sorted[i].share = exp((sorted[i].logit - sorted[0].logit) / temperature);
    for (uint32_t i = 0; i < kept; i++) sorted[i].share /= sum;
}

/* Sorts the ids, and returns how many of them the rules keep. Those get their probabilities. */
static uint32_t apply_rules(const vkmoe_sampling *rules, const float *logits, uint32_t vocabulary,
                            const int32_t *history, uint32_t length, candidate *sorted) {
    for (uint32_t id = 0; id < vocabulary; id++)
        sorted[id] = (candidate){.id = (int32_t)id, logits[id]};
    const double penalty = rules->repetition_penalty != 0 ? rules->repetition_penalty : 1;
    for (uint32_t at = rules->repetition_window ? length - rules->repetition_window : 0;
         at < length; at++) {
        const double logit = logits[history[at]];
        sorted[history[at]].logit = logit > 0 ? logit / penalty : logit * penalty;
    }
    qsort(sorted, vocabulary, sizeof *sorted, likeliest_first);
    if (rules->temperature == 0) return sorted[0].share = 1, 1;
    uint32_t kept = vocabulary, fewest = 0;
    if (rules->top_k && rules->top_k < kept) kept = with_ties(sorted, rules->top_k, kept);
    share_out(sorted, kept, rules->temperature);
    for (double held = 0; fewest < kept && held < rules->top_p;) held += sorted[fewest++].share;
    if (fewest) kept = with_ties(sorted, fewest, kept);
    while (sorted[kept - 1].share < rules->min_p * sorted[0].share) kept--;
    share_out(sorted, kept, rules->temperature);
    return kept;
}

/* Pearson's test, on runs of ids that each expect 10 draws or more. By Wilson and Hilferty's
 * approximation, the limit is 4.5 standard deviations. */
static void expect_distribution(const candidate *sorted, uint32_t kept, uint32_t draws) {
    double statistic = 0, expected = 0, found = 0, left = draws, freedom = -1;
    for (uint32_t i = 0; i < kept; i++) {
        expected += sorted[i].share * draws, left -= sorted[i].share * draws;
        found += sorted[i].draws;
        ck_assert_msg(sorted[i].draws || sorted[i].share * draws < 12, "rank %u is never drawn", i);
        if (i + 1 < kept && (expected < 10 || left < 10)) continue;
        statistic += (found - expected) * (found - expected) / expected;
        freedom++, expected = found = 0;
    }
    if (freedom < 1) return;
    const double variance = 2 / (9 * freedom);
    ck_assert_msg(cbrt(statistic / freedom) < 1 - variance + 4.5 * sqrt(variance),
                  "chi-square is %.1f, with %.0f degrees of freedom", statistic, freedom);
}

/* With no output from its one layer, the model's logits depend on the last id alone. */
static loaded load_scene(const scene *s) {
    test_model model = grouped_model();
    model.architecture.layers = 1, model.architecture.vocabulary = s->vocabulary;
    model.architecture.attention.output_scale = 1e-30F;
    vkmoe_model_weights *weights = generate_model(model);
    const size_t row_bytes = 2 * (size_t)model.architecture.hidden;
    uint8_t *head = (uint8_t *)weights->head.data;
    for (size_t id = 0; s->ties && id < s->vocabulary; id++)
        memmove(head + id * row_bytes, head + (id - id % TWINS) * row_bytes, row_bytes);
    return load(weights, (vkmoe_model_capacity){.context = HISTORY, .sequences = DRAWS_AT_ONCE});
}

/* The history holds the likeliest ids, one of them twice, and the least likely. */
static void choose_history(loaded *l, candidate *sorted, int32_t *history) {
    history[HISTORY - 1] = l->ids[0][0];
    feed_to(l, 0, 1, 1);
    apply_rules(&(vkmoe_sampling){0}, l->logits[0], l->vocabulary, NULL, 0, sorted);
    static const int RANKS[HISTORY - 1] = {6, -2, 5, 4, 3, 2, -1, 1, 0, -3, 0};
    for (size_t i = 0; i < HISTORY - 1; i++)
        history[i] = sorted[(RANKS[i] + (int)l->vocabulary) % (int)l->vocabulary].id;
}

/* Each sequence draws with a seed of its own, and the first gives its logits. */
static void draw(loaded *l, vkmoe_sampling rules, const int32_t *history, int32_t *ids) {
    vkmoe_feed feeds[DRAWS_AT_ONCE];
    for (uint32_t i = 0; i < DRAWS_AT_ONCE; i++, rules.seed++) {
        const uint32_t kept = vkmoe_model_keep_prefix(l->model, i, history, HISTORY - 1);
        feeds[i] = (vkmoe_feed){.sequence = i, history + kept, HISTORY - kept, rules};
        feeds[i].next_id = &ids[i];
    }
    feeds[0].logits = l->logits[0];
    ASSERT_OK(vkmoe_model_feed(l->model, feeds, DRAWS_AT_ONCE, &error));
}

START_TEST(draws_follow_the_rules) {
    const scene *s = &SCENES[_i];
    loaded l = load_scene(s);
    candidate *sorted = calloc(s->vocabulary, sizeof *sorted);
    int32_t history[HISTORY], ids[DRAWS_AT_ONCE];
    choose_history(&l, sorted, history);
    vkmoe_sampling rules = s->sampling;
    uint32_t kept = 0;
    for (uint32_t round = 0; round < s->rounds; round++) {
        rules.seed = (uint64_t)round << 32;
        draw(&l, rules, history, ids);
        if (!round)
            kept = apply_rules(&rules, l.logits[0], s->vocabulary, history, HISTORY, sorted);
        for (size_t i = 0; i < DRAWS_AT_ONCE; i++) {
            uint32_t rank = 0;
            while (rank < s->vocabulary && sorted[rank].id != ids[i]) rank++;
            ck_assert_msg(rank < kept, "id %d has rank %u, but %u are kept", ids[i], rank, kept);
            sorted[rank].draws++;
        }
    }
    if (s->ties) ck_assert_double_eq(sorted[0].logit, sorted[1].logit);
    expect_distribution(sorted, kept, s->rounds * DRAWS_AT_ONCE);
    free(sorted);
    unload(&l);
}
END_TEST

START_TEST(a_draw_depends_on_its_seed_and_position_alone) {
    loaded l = load_scene(&SCENES[0]);
    const int32_t history[HISTORY] = {0};
    int32_t ids[DRAWS_AT_ONCE], shifted[DRAWS_AT_ONCE];
    vkmoe_sampling rules = {.temperature = 2};
    draw(&l, rules, history, ids);
    rules.seed = 1;
    draw(&l, rules, history, shifted);
    ck_assert_mem_eq(ids + 1, shifted, sizeof ids - sizeof *ids);
    vkmoe_model_keep_prefix(l.model, 0, NULL, 0);
    uint32_t repeats = 0;
    for (size_t at = 0; at < HISTORY; at++) {
        const vkmoe_feed feed = {.ids = history, 1, rules, &shifted[at]};
        ASSERT_OK(vkmoe_model_feed(l.model, &feed, 1, &error));
        repeats += shifted[at] == ids[1];
    }
    ck_assert_int_eq(shifted[HISTORY - 1], ids[1]);
    ck_assert_uint_lt(repeats, HISTORY / 2);
    unload(&l);
}
END_TEST

void add_sampling_tests(TCase *tests) {
    tcase_add_loop_test(tests, draws_follow_the_rules, 0, VKMOE_COUNT(SCENES));
    tcase_add_test(tests, a_draw_depends_on_its_seed_and_position_alone);
}

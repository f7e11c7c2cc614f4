/* The sizing table of docs/placement.md, from the library's own sizes and placement. */
#include "model/random.h"
#include "support/suite.h"
#include "util/error.h"

#include <stdio.h>
#include <string.h>
#include <vkmoe/vkmoe.h>

#define GIB 0x1p30
#define BANK(width, type)                                                                          \
    { width, VKMOE_FORMAT_##type, VKMOE_FORMAT_##type, VKMOE_FORMAT_##type, 0, false }
#define ROUTER(columns, count, chosen)                                                             \
    .hidden = (columns), .experts = (count), .top_k = (chosen), .router_format = VKMOE_FORMAT_BF16

enum { MOST_LAYERS = 58, MOST_EXPERTS = 256, MOST_GPUS = 64, TOKENS = 20000 };

static const struct model {
    const char *name;
    uint32_t layers;
    vkmoe_description layer;
} MODELS[] = {
    {"V2-Lite, bf16",
     26,
     {ROUTER(2048, 64, 6), .routed = BANK(1408, BF16), .shared = BANK(2816, BF16)}},
    {"V3, fp8",
     58,
     {ROUTER(7168, 256, 8), .routed = BANK(2048, FP8), .shared = BANK(2048, FP8), .groups = 8,
      .groups_kept = 4, .group_best = 2}},
    {"V4-Flash, fp4",
     43,
     {ROUTER(4096, 256, 6), .routed = BANK(2048, FP4), .shared = BANK(2048, FP8)}},
};

static vkmoe_error error;

/* Draws `count` different numbers below `limit` into the start of `numbers`. */
static void draw(vkmoe_random *random, uint32_t *numbers, uint32_t count, uint32_t limit) {
    for (uint32_t i = 0; i < limit; i++) numbers[i] = i;
    for (uint32_t i = 0; i < count && i < limit; i++) {
        const uint32_t at = i + (uint32_t)(vkmoe_random_next(random) % (limit - i)),
                       drawn = numbers[at];
        numbers[at] = numbers[i], numbers[i] = drawn;
    }
}

/* The mean number of GPUs that hold a token's experts, if all choices are equally likely. */
static double reached(const vkmoe_description *d, uint32_t gpus) {
    uint64_t memory[MOST_GPUS], total = 0;
    uint32_t homes[MOST_EXPERTS], groups[MOST_EXPERTS] = {0}, places[MOST_EXPERTS] = {0};
    for (uint32_t i = 0; i < gpus; i++) memory[i] = 1;
    ASSERT_OK(vkmoe_homes_choose(d, memory, gpus, NULL, homes, &error));
    const uint32_t kept = d->groups ? d->groups_kept : 1,
                   size = d->experts / (d->groups ? d->groups : 1);
    vkmoe_random random = vkmoe_random_start(1, 0);
    for (uint32_t token = 0; token < TOKENS; token++) {
        draw(&random, groups, kept, d->experts / size);
        draw(&random, places, d->top_k, kept * size);
        bool is_reached[MOST_GPUS] = {false};
        for (uint32_t k = 0; k < d->top_k; k++) {
            const uint32_t home = homes[groups[places[k] / size] * size + places[k] % size];
            total += !is_reached[home], is_reached[home] = true;
        }
    }
    return (double)total / TOKENS;
}

/* A rank holds its share of the experts, and all else, on a 24 GiB card less the runtime's margin.
 */
static vkmoe_fit fit_of(const struct model *model, uint32_t gpus) {
    vkmoe_description layers[MOST_LAYERS];
    vkmoe_room rooms[MOST_GPUS];
    for (uint32_t i = 0; i < model->layers; i++) layers[i] = model->layer;
    for (uint32_t i = 0; i < gpus; i++) rooms[i] = (vkmoe_room){(uint64_t)(21.5 * GIB), 1ULL << 50};
    vkmoe_fit fits[MOST_GPUS];
    ASSERT_OK(vkmoe_fit_estimate(layers, model->layers, NULL, rooms, gpus, fits, &error));
    return fits[0];
}

START_TEST(the_page_holds_the_rows) {
    const struct model *model = &MODELS[_i];
    const vkmoe_description *d = &model->layer;
    static char page[1 << 16];
    FILE *file = fopen(PAGE, "r");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_lt(fread(page, 1, sizeof page, file), sizeof page);
    fclose(file);
    char rows[1024] = "";
    for (uint32_t gpus = 1; gpus <= MOST_GPUS; gpus *= 2) {
        const vkmoe_fit fit = fit_of(model, gpus);
        const double missed =
            (double)model->layers * d->top_k * (double)fit.host_bytes / (double)fit.experts;
        const double reach = reached(d, gpus), others = reach * (gpus - 1) / gpus;
        const size_t at = strlen(rows);
        snprintf(rows + at, sizeof rows - at, "| %s | %u | %.1f | %.1f | %.0f | %.1f | %.1f |\n",
                 gpus == 1 ? model->name : "", gpus,
                 (double)(fit.fixed_bytes + fit.resident_bytes) / GIB, (double)fit.host_bytes / GIB,
                 missed / 1e6, reach, model->layers * others * 8 * (d->hidden + d->top_k) / 1e6);
    }
    ck_assert_msg(strstr(page, rows), "the page lacks\n%s", rows);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("sizing");
    TCase *tests = tcase_create("sizing");
    tcase_add_loop_test(tests, the_page_holds_the_rows, 0, VKMOE_COUNT(MODELS));
    suite_add_tcase(suite, tests);
    return suite;
}

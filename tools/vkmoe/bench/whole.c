#include "whole.h"

#include <math.h>
#include <stdlib.h>

#include "common/batch.h"
#include "common/describe.h"
#include "common/subjects.h"
#include "util/clock.h"

#define LAYER_OPTIONS                                                                              \
    ((SUBJECT_OPTIONS & ~OPTION_BIT(GROUPS)) | OPTION_BIT(TOKEN_LIST) | OPTION_BIT(SUITE) |        \
     OPTION_BIT(SKEW) | OPTION_BIT(PASSES) | OPTION_BIT(HTML))

const option_row WHOLE_OPTIONS[WHOLE_OPTION_COUNT] = {
    {"whole", NULL, "time the whole MODEL, under the next four options", NULL},
    {"prompt", "LIST", "tokens of a prompt (default 512; 0 for none)", NULL},
    {"decode", "LIST", "tokens to decode one by one (default 128; 0 for none)", NULL},
    {"depth", "LIST", "tokens that the cache holds before (default 0)", NULL},
    {"sequences", "LIST", "sequences that run side by side (default 1)", NULL}};

static uint32_t largest(const number_list *list, uint32_t least) {
    for (uint32_t i = 0; i < list->count; i++)
        if (list->items[i] > least) least = list->items[i];
    return least;
}

static uint32_t longest_test(const whole_tests *tests) {
    return largest(&tests->prompts, largest(&tests->decodes, 0));
}

static int parse_values(const options *given, uint32_t id, uint32_t usual, number_list *list) {
    const bool sequences = id == WHOLE_SEQUENCES;
    *list = (number_list){1, {usual}};
    return parse_set(&WHOLE_OPTIONS[id], given->own[id], sequences,
                     sequences ? VKMOE_MAX_SEQUENCES : VKMOE_MAX_CONTEXT, list);
}

int whole_tests_read(const options *given, whole_tests *tests) {
    if (!given->own[WHOLE_FLAG]) {
        const char *stray = options_first_name(given->given & OPTION_BIT(STEP_TOKENS));
        for (uint32_t id = 0; id < WHOLE_OPTION_COUNT; id++)
            if (given->own[id]) stray = WHOLE_OPTIONS[id].name;
        return stray ? MISUSE("--%s goes with --whole", stray) : EXIT_OK;
    }
    const char *stray = options_first_name(given->given & LAYER_OPTIONS);
    if (stray) return MISUSE("--%s is for layers, and does not go with --whole", stray);
    if (!given->model) return MISUSE("--whole needs a MODEL");
    TRY(parse_values(given, WHOLE_PROMPT, 512, &tests->prompts));
    TRY(parse_values(given, WHOLE_DECODE, 128, &tests->decodes));
    TRY(parse_values(given, WHOLE_DEPTH, 0, &tests->depths));
    TRY(parse_values(given, WHOLE_SEQUENCES, 1, &tests->sequences));
    if (!longest_test(tests)) return MISUSE("--prompt and --decode are both 0");
    tests->source.given = given;
    return whole_model_read(&tests->source);
}

json_object *whole_tests_model_json(const whole_tests *tests) {
    const whole_model *source = &tests->source;
    json_object *object = json_object_new_object();
    put_text(object, "path", source->given->model);
    put_text(object, "family", vkmoe_checkpoint_get_info(source->checkpoint)->family);
    put_text(object, "type", types_line(main_mlp(&source->weights->architecture)).text);
    return object;
}

/* A model that is loaded for one depth and one number of sequences. */
typedef struct rig {
    vkmoe_device *device;
    vkmoe_model *model;
    uint32_t depth, sequences, context;
    uint64_t seed; /* of the next ids */
    int32_t *ids;  /* [sequences, context] */
    float *values; /* [context], from which ids are drawn */
    vkmoe_feed feeds[VKMOE_MAX_SEQUENCES];
    int32_t next_ids[VKMOE_MAX_SEQUENCES];
} rig;

/* Cuts each sequence back to its first ids, and draws `count` new ones to follow them. Other ids in
 * each run keep experts in host memory from adapting to one prompt. */
static void restart(rig *on, uint32_t first, uint32_t count) {
    const uint32_t vocabulary = vkmoe_model_get_architecture(on->model)->vocabulary;
    for (uint32_t sequence = 0; sequence < on->sequences; sequence++) {
        int32_t *ids = on->ids + (size_t)sequence * on->context;
        vkmoe_model_keep_prefix(on->model, sequence, ids, first);
        vkmoe_values_generate(on->seed++, on->values, count);
        for (uint32_t i = 0; i < count; i++) ids[first + i] = random_id(on->values[i], vocabulary);
    }
}

/* Gives all sequences `count` ids, `stride` at a time, and waits for the next ids after each. */
static vkmoe_status feed(rig *on, uint32_t first, uint32_t count, uint32_t stride,
                         vkmoe_error *error) {
    for (uint32_t at = first; at < first + count; at += stride) {
        for (uint32_t sequence = 0; sequence < on->sequences; sequence++)
            on->feeds[sequence] = (vkmoe_feed){.sequence = sequence,
                                               .ids = on->ids + (size_t)sequence * on->context + at,
                                               .count = stride,
                                               .next_id = &on->next_ids[sequence]};
        VKMOE_TRY(vkmoe_model_feed(on->model, on->feeds, on->sequences, error));
    }
    return VKMOE_OK;
}

static vkmoe_status load(const whole_tests *tests, rig *on, vkmoe_error *error) {
    vkmoe_model_capacity capacity = tests->source.given->capacity;
    capacity.context = on->context, capacity.sequences = on->sequences;
    VKMOE_TRY(whole_model_load_on(&tests->source, on->device, capacity, &on->model, error));
    on->ids = calloc((size_t)on->sequences * on->context, sizeof *on->ids);
    on->values = calloc(on->context, sizeof *on->values);
    if (!on->ids || !on->values) return VKMOE_FAIL_MEMORY(error);
    progress_show("filling the cache");
    restart(on, 0, on->depth);
    return feed(on, 0, on->depth, on->depth, error);
}

static vkmoe_status time_test(rig *on, uint32_t stride, cell *result, vkmoe_error *error) {
    const bool software = vkmoe_device_get_info(on->device)->kind == VKMOE_DEVICE_SOFTWARE;
    timing timed = timing_start(BENCH_TIMING(software ? 1 : 5));
    do {
        vkmoe_device_reset_counters(on->device);
        for (uint32_t run = 0; run < timed.runs; run++) {
            progress_show("%s at a depth of %u: timing", result->test, on->depth);
            restart(on, on->depth, result->tokens);
            const double start = vkmoe_now();
            VKMOE_TRY(feed(on, on->depth, result->tokens, stride, error));
            timed.seconds[run] = vkmoe_seconds_since(start);
        }
    } while (timing_needs_more(&timed));
    cell_count_traffic(result, on->device, timed.runs);
    cell_record_time(result, &timed, 1);
    return VKMOE_OK;
}

static void measure_tests(const whole_tests *tests, rig *on, report *results) {
    vkmoe_error not_loaded, error;
    const vkmoe_status loading = load(tests, on, &not_loaded);
    /* Loading refuses an argument only for a capacity that passes a limit. */
    const bool too_large =
        loading == VKMOE_ERROR_MEMORY || (loading == VKMOE_ERROR_ARGUMENT && !on->model);
    for (int decoding = 0; decoding <= 1; decoding++) {
        const number_list *lengths = decoding ? &tests->decodes : &tests->prompts;
        for (uint32_t i = 0; i < lengths->count; i++) {
            const uint32_t tokens = lengths->items[i];
            if (!tokens) continue;
            const line name = line_of("%s%u", decoding ? "tg" : "pp", tokens);
            cell result = {.test = name.text,
                           .tokens = tokens,
                           .depth = on->depth,
                           .sequences = on->sequences,
                           .median_us = NAN,
                           .p95_us = NAN};
            if (loading != VKMOE_OK)
                cell_withhold_time(&result, too_large ? CELL_SKIPPED : CELL_FAILED,
                                   not_loaded.message);
            else if (time_test(on, decoding ? 1 : tokens, &result, &error) != VKMOE_OK)
                cell_withhold_time(&result, CELL_FAILED, error.message);
            report_add(results, &result);
        }
    }
    vkmoe_model_destroy(on->model);
    free(on->ids);
    free(on->values);
}

/* Each depth and number of sequences loads the model anew, so that the cache of a large test does
 * not push a small one's experts off the device. */
void whole_tests_measure(const whole_tests *tests, vkmoe_device *device, report *results) {
    static rig on; /* too large for the stack */
    precision_complain(device, tests->source.given->precision, NULL, 0);
    for (uint32_t d = 0; d < tests->depths.count; d++)
        for (uint32_t s = 0; s < tests->sequences.count; s++) {
            on = (rig){.device = device,
                       .depth = tests->depths.items[d],
                       .sequences = tests->sequences.items[s],
                       .context = tests->depths.items[d] + longest_test(tests),
                       .seed = tests->source.given->seed};
            measure_tests(tests, &on, results);
        }
}

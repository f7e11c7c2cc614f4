/* vkmoe selftest: which ways of opening a device to check, and the report. */
#include <string.h>

#include "checks.h"
#include "common/describe.h"
#include "common/device_options.h"
#include "common/options.h"
#include "common/system.h"
#include "feeds.h"
#include "models.h"
#include "util/clock.h"

static const vkmoe_precision_params FAST = {{VKMOE_EXTENSION_PRECISION, NULL},
                                            VKMOE_PRECISION_FAST};

/* Hiding float16 or subgroups hides the matrix kernels too. */
static const vkmoe_device_params VARIANTS[] = {
    {.disabled = 0},
    {.unprobed = true},
    {.disabled = VKMOE_FEATURE_MATRIX},
    {.disabled = VKMOE_FEATURE_FLOAT16},
    {.disabled = VKMOE_FEATURE_SUBGROUPS},
    {.disabled = VKMOE_FEATURE_FLOAT16 | VKMOE_FEATURE_SUBGROUPS},
    {.disabled = VKMOE_FEATURE_FLOAT16, .next = &FAST.head},
    {.next = &FAST.head},
};

typedef struct run {
    const options *given;
    bool json;
    json_object *document, *checks; /* the latter of the current variant */
    vkmoe_kernel_report checked[VKMOE_COUNT(VARIANTS)];
    uint32_t checked_count, passed, failed;
} run;

/* Leaves the line open, so that after a hang or a crash the last line names the step. */
static void announce(const run *work, const char *step) {
    FILE *stream = work->json ? stderr : stdout;
    fprintf(stream, work->json ? "%s\n" : "   %-46s ", step);
    fflush(stream);
}

/* A step that did not get as far as a verdict has none, and its `words` are the problem. */
static json_object *record(run *work, const char *words, const vkmoe_verdict *verdict) {
    const bool passed = verdict && verdict->passed;
    ++*(passed ? &work->passed : &work->failed);
    if (!work->json) print_line("%s: %s", passed ? "ok" : "FAILED", words);
    json_object *check =
        add_child(work->checks, verdict ? verdict_json(verdict) : json_object_new_object());
    put_flag(check, "passed", passed);
    put_text(check, "problem", verdict ? NULL : words);
    return check;
}

static void name_check(json_object *check, const char *layer, const char *types, const char *batch,
                       const char *path) {
    put_text(check, "layer", layer);
    put_text(check, "types", types);
    put_text(check, "batch", batch);
    put_text(check, "path", path);
}

static vkmoe_precision precision_of(const char *path) {
    return strstr(path, "int8") ? FAST.precision : VKMOE_PRECISION_DEFAULT;
}

static void check_batches(run *work, const test_layer *test, vkmoe_layer *layer,
                          const vkmoe_weights *weights) {
    for (size_t i = 0; i < TEST_BATCH_COUNT; i++) {
        const test_batch *batch = &TEST_BATCHES[i];
        const char *path = vkmoe_layer_get_path(layer, batch->tokens);
        const vkmoe_precision precision = precision_of(path);
        announce(work, line_of("  %-16s %s", batch->name, path).text);
        vkmoe_error error;
        vkmoe_verdict verdict;
        const bool ran =
            test_batch_check(batch, layer, weights, precision, &verdict, &error) == VKMOE_OK;
        json_object *check = ran ? record(work, verdict_line(&verdict, precision).text, &verdict)
                                 : record(work, error.message, NULL);
        name_check(check, test->name, types_line(&test->description).text, batch->name, path);
    }
}

static void check_layer(run *work, vkmoe_device *device, const test_layer *test) {
    vkmoe_error error;
    vkmoe_weights *weights = NULL;
    vkmoe_layer *layer = NULL;
    announce(work, line_of("%s layer, %s", test->name, types_line(&test->description).text).text);
    if (vkmoe_weights_generate(&test->description, NULL, &weights, &error) != VKMOE_OK ||
        vkmoe_layer_load(device, weights, NULL, &layer, &error) != VKMOE_OK) {
        put_text(record(work, error.message, NULL), "layer", test->name);
    } else {
        if (!work->json) print_line("loaded");
        check_batches(work, test, layer, weights);
    }
    vkmoe_layer_destroy(layer);
    vkmoe_weights_destroy(weights);
}

static void check_model(run *work, vkmoe_device *device, const test_model *test,
                        vkmoe_precision precision) {
    const line name = line_of("%s model", test->name);
    const char *type = vkmoe_format_describe(test->architecture.embedding_format)->name;
    vkmoe_error error;
    model_trial *trial;
    announce(work, line_of("%s, %s", name.text, type).text);
    const bool loaded = model_trial_create(device, &test->architecture, &trial, &error) == VKMOE_OK;
    if (!loaded) put_text(record(work, error.message, NULL), "layer", name.text);
    else if (!work->json) print_line("loaded");
    for (const test_feed *feed = TEST_FEEDS; loaded && feed < TEST_FEEDS + TEST_FEED_COUNT;
         feed++) {
        announce(work, line_of("  %s", feed->name).text);
        vkmoe_verdict verdict;
        line words;
        json_object *check =
            test_feed_check(feed, trial, precision, &verdict, &words, &error) == VKMOE_OK
                ? record(work, words.text, &verdict)
                : record(work, error.message, NULL);
        name_check(check, name.text, type, feed->name, "model");
    }
    model_trial_destroy(trial);
}

/* All of them on a new path. One that was checked with another subgroup size decodes formats the
 * same way, so two layers do. Some formats take f16 on a device whose path for few tokens is f32.
 */
static size_t layers_needed(const run *work, const vkmoe_kernel_report *kernels) {
    size_t for_few = TEST_LAYER_COUNT, for_many = TEST_LAYER_COUNT;
    for (uint32_t i = 0; i < work->checked_count; i++) {
        const vkmoe_kernel_report *before = &work->checked[i];
        const size_t needed = before->subgroup_size == kernels->subgroup_size ? 0 : 2;
        const bool same_floats = !before->why_no_float16 == !kernels->why_no_float16 ||
                                 strcmp(kernels->few_tokens, "matvec-f32") != 0;
        if (strcmp(before->few_tokens, kernels->few_tokens) == 0 && same_floats && needed < for_few)
            for_few = needed;
        if (strcmp(before->many_tokens, kernels->many_tokens) == 0 && needed < for_many)
            for_many = needed;
    }
    return for_few > for_many ? for_few : for_many;
}

static void check_device(run *work, vkmoe_device *device, json_object *variant) {
    const vkmoe_kernel_report kernels = vkmoe_device_get_kernels(device);
    const size_t layers = layers_needed(work, &kernels);
    /* A model takes long to compile, so only a new path gets one again. */
    const size_t models = work->checked_count ? layers == TEST_LAYER_COUNT : TEST_MODEL_COUNT;
    work->checked[work->checked_count++] = kernels;
    put_kernels(variant, &kernels);
    put_flag(variant, "skipped", !layers);
    if (!work->json) print_line("%s", layers ? "opened" : "skipped: the same kernels as above");
    if (!work->json && layers) print_kernels(&kernels);
    for (size_t i = 0; i < layers; i++) check_layer(work, device, &TEST_LAYERS[i]);
    for (size_t i = 0; i < models; i++)
        check_model(work, device, &TEST_MODELS[i], precision_of(kernels.few_tokens));
}

static void check_variant(run *work, vkmoe_device_params params, json_object *variant) {
    put_child(variant, "disabled", features_json(params.disabled));
    put_text(variant, "precision",
             precision_name(params.next ? FAST.precision : VKMOE_PRECISION_DEFAULT));
    put_flag(variant, "unprobed", params.unprobed);
    put_flag(variant, "skipped", false);
    put_child(variant, "kernels", NULL);
    work->checks = put_list(variant, "checks");
    line name = line_of("%s", params.unprobed ? "Without the probe" : "");
    if (params.disabled)
        line_add_item(&name, ", ", "--disable %s", features_line(params.disabled).text);
    if (params.next) line_add_item(&name, " ", "--precision fast");
    fprintf(work->json ? stderr : stdout, "\n%s\n", name.text[0] ? name.text : "Default");
    announce(work, "device");
    vkmoe_error error;
    vkmoe_device *device;
    if (vkmoe_device_open(&params, &device, &error) != VKMOE_OK) {
        record(work, error.message, NULL);
        return;
    }
    check_device(work, device, variant);
    const char *warning = vkmoe_device_get_warning(device);
    if (warning) announce(work, "kernels"), record(work, warning, NULL);
    vkmoe_device_close(device);
}

/* Opens the device without the probe, so that no kernel runs before the device has been named. */
static int begin_report(run *work) {
    vkmoe_error error;
    vkmoe_device *device;
    vkmoe_device_params params = work->given->device;
    params.unprobed = true;
    TRY_LIBRARY(vkmoe_device_open(&params, &device, &error));
    const vkmoe_device_info info = *vkmoe_device_get_info(device);
    vkmoe_device_close(device);
    if (!params.device) warn_of_software(&info);
    line system;
    system_describe(system.text, sizeof system.text);
    work->document = json_object_new_object();
    put_text(work->document, "version", vkmoe_version());
    put_text(work->document, "system", system.text);
    put_child(work->document, "device", device_json(&info));
    if (work->json) return EXIT_OK;
    print_line("vkmoe %s selftest", vkmoe_version());
    print_field("system", system.text);
    print_field("device", device_line(&info).text);
    print_field("driver", info.driver);
    return EXIT_OK;
}

static int selftest(const options *given) {
    run work = {.given = given, .json = GIVEN(given, JSON)};
    const double start = vkmoe_now();
    TRY(begin_report(&work));
    json_object *variants = put_list(work.document, "variants");
    for (size_t i = 0; i < VKMOE_COUNT(VARIANTS); i++) {
        vkmoe_device_params params = VARIANTS[i];
        params.device = given->device.device;
        params.disabled |= given->device.disabled;
        check_variant(&work, params, add_child(variants, json_object_new_object()));
    }
    put_count(work.document, "passed", work.passed);
    put_count(work.document, "failed", work.failed);
    if (work.json) print_json(work.document);
    else {
        putchar('\n');
        print_line("%s passed and %u failed, in %.0f s", plural_line(work.passed, "check").text,
                   work.failed, vkmoe_seconds_since(start));
        json_object_put(work.document);
    }
    if (!work.failed) return EXIT_OK;
    return FAIL("%s failed: please send the whole report with your bug report",
                plural_line(work.failed, "check").text);
}

const command SELFTEST_COMMAND = {
    .name = "selftest",
    .summary = "Check every kernel path and weight format on a device",
    .usage = "[OPTION...]",
    .details =
        "Holds small layers and models to the CPU reference, and prints a report for a bug.\n"
        "With --disable, the paths that need those features are left out.",
    .example = "--device 0",
    .model = MODEL_NONE,
    .accepted = OPTION_BIT(DEVICE) | OPTION_BIT(DISABLE),
    .run = selftest,
};

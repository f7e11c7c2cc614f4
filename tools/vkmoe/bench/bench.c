/* vkmoe bench: which cells to measure. */
#include <math.h>
#include <strings.h>

#include "common/device_options.h"
#include "common/page.h"
#include "common/subjects.h"
#include "engine.h"
#include "whole.h"

static const number_list SUITE_TOKENS = {6, {1, 4, 32, 128, 512, 4096}};

typedef struct job {
    const options *given;
    subject_list subjects;
    bool unchosen; /* the options name no layer, so each device gets what suits it */
    whole_tests whole;
    vkmoe_device *device;
    report results;
} job;

static void measure_subject(job *work, const subject *layer, const number_list *tokens) {
    static cell best[MAX_LIST_ITEMS]; /* for each token count */
    chain layers = {.device = work->device,
                    .description = layer->description,
                    .precision = work->given->precision,
                    .seed = work->given->seed,
                    .skew = work->given->skew,
                    .offloads = GIVEN(work->given, MEMORY),
                    .name = layer->name.text};
    /* One layout at a time, so that each has the whole of the device's memory. */
    for (const uint32_t layouts = engine_count_layouts(); layers.layout < layouts;
         layers.layout++) {
        for (uint32_t i = 0; i < tokens->count; i++) {
            cell result = {.shape = layer->shape.text,
                           .type = layer->type.text,
                           .tokens = tokens->items[i],
                           .wants_passes = GIVEN(work->given, PASSES)};
            cell_measure(&layers, &result);
            if (layers.layout) cell_keep_better(&best[i], &result);
            else best[i] = result;
            if (layers.layout + 1 == layouts) report_add(&work->results, &best[i]);
        }
        chain_unload(&layers);
    }
}

static void measure_cells(job *work) {
    const options *given = work->given;
    const bool software = vkmoe_device_get_info(work->device)->kind == VKMOE_DEVICE_SOFTWARE;
    const bool suite = GIVEN(given, SUITE) || (work->unchosen && !software);
    const number_list *tokens = GIVEN(given, TOKEN_LIST) ? &given->token_list
                                : suite                  ? &SUITE_TOKENS
                                                         : &DEFAULT_TOKENS;
    subject_list *list = &work->subjects;
    if (work->unchosen) list->count = 0;
    if (work->unchosen && software) {
        complain("the suite is too slow in software, so 'tiny' runs; --suite insists");
        subjects_add_shape(list, "tiny", &given->types);
    } else if (work->unchosen) subjects_add_suite(list);
    for (uint32_t i = 0; i < list->count; i++) measure_subject(work, &list->items[i], tokens);
}

static void measure_layers(job *work) {
    vkmoe_error error;
    progress_show("measuring the device's ceilings");
    vkmoe_ceilings ceilings;
    const bool alone = vkmoe_device_count_members(work->device) == 1;
    if (!alone || vkmoe_device_measure(work->device, &ceilings, &error) != VKMOE_OK) {
        complain("no ceilings, and so no floors: %s",
                 alone ? error.message : "they are one device's");
        ceilings = (vkmoe_ceilings){NAN, NAN, NAN, NAN};
    }
    report_begin_device(&work->results, work->device, &ceilings);
    measure_cells(work);
}

static int measure_open_device(job *work) {
    TRY(engine_open(vkmoe_device_get_info(work->device)));
    if (work->results.model) {
        report_begin_device(&work->results, work->device, NULL);
        whole_tests_measure(&work->whole, work->device, &work->results);
    } else measure_layers(work);
    report_end_device(&work->results);
    engine_close();
    return EXIT_OK;
}

static int measure_device(job *work, const char *name) {
    TRY(open_device(work->given, name, &work->device));
    const int code = measure_open_device(work);
    close_device(work->device);
    return code;
}

/* A device that vkmoe cannot use does not keep the others from being measured. */
static int measure_all_devices(job *work) {
    vkmoe_error error;
    vkmoe_device_info devices[VKMOE_MAX_DEVICES];
    uint32_t count, measured = 0;
    TRY_LIBRARY(vkmoe_devices_list(devices, &count, &error));
    for (uint32_t i = 0; i < count; i++)
        if (measure_device(work, line_of("%u", devices[i].index).text) == EXIT_OK) measured++;
        else complain("skipped device %u, %s", devices[i].index, devices[i].name);
    return measured ? EXIT_OK : FAIL("there is no usable Vulkan device");
}

static int run(job *work) {
    const options *given = work->given;
    if (GIVEN(given, JSON) && GIVEN(given, FORMAT) && given->format != FORMAT_JSON)
        return MISUSE("--json and --format ask for different formats");
    TRY(whole_tests_read(given, &work->whole));
    if (given->own[WHOLE_FLAG]) work->results.model = whole_tests_model_json(&work->whole);
    else TRY(subjects_read(given, "bench", &work->subjects));
    work->unchosen = !work->subjects.count;
    if (given->html) TRY(page_check_path(given->html));
    const char *device = given->device.device;
    TRY(device && !strcasecmp(device, "all") ? measure_all_devices(work)
                                             : measure_device(work, device));
    return report_end(&work->results);
}

static int bench(const options *given) {
    static job work;
    work.given = work.results.given = given;
    const int code = run(&work);
    json_object_put(work.results.model);
    whole_model_free(&work.whole.source);
    return code;
}

const command BENCH_COMMAND = {
    .name = "bench",
    .summary = "Check and time layers, or time a whole model",
    .usage = "[MODEL [--whole] | --shape LIST | --custom SIZES | --suite] [OPTION...]",
    .details =
        "With none of these, a GPU runs the suite. Weights are generated. A MODEL gives the\n"
        "shape, routing and weight types of its first MoE layer, or of --layer. The figure\n"
        "is the median wall time of one whole layer in a chain of them. Lists are separated\n"
        "by commas; token counts may be ranges, such as 1-64, or 1-4096*2 for doubling.\n"
        "'--device all' measures every device in turn, and '--device 0,1' both as one.\n"
        "With --whole, the MODEL's own weights run on random ids, and the figures are tokens\n"
        "a second for a prompt and for decoding, as llama-bench's pp512 and tg128.",
    .example = "--shape v3 --type q4_k --tokens 1,32,512",
    .model = MODEL_OPTIONAL,
    .accepted = SUBJECT_OPTIONS | DEVICE_OPTIONS | OPTION_BIT(TOKEN_LIST) | OPTION_BIT(SUITE) |
                OPTION_BIT(SEED) | OPTION_BIT(SKEW) | OPTION_BIT(PASSES) | OPTION_BIT(FORMAT) |
                OPTION_BIT(HTML) | OPTION_BIT(STEP_TOKENS),
    .own = WHOLE_OPTIONS,
    .own_count = WHOLE_OPTION_COUNT,
    .run = bench,
};

/* vkmoe tune: which layers to tune, and the report. */
#include "common/describe.h"
#include "common/device_options.h"
#include "common/stopping.h"
#include "common/subjects.h"
#include "search.h"

typedef struct job {
    const options *given;
    vkmoe_device *device;
    json_object *document, *layers; /* the second is NULL unless JSON is asked for */
} job;

static void print_layer(const char *name, const search_result *found) {
    print_line("%s: %s, %u left out", name, plural_line(found->tried, "candidate").text,
               found->rejected);
    for (uint32_t knob = 0; knob < VKMOE_KNOB_COUNT; knob++) {
        const knob_result *result = &found->knobs[knob];
        line text = line_of("%u", result->best);
        if (result->noisy) line_append(&text, ", as before: too noisy to judge");
        else if (result->best != result->usual)
            line_append(&text, ", %.2fx as fast as %u", result->speedup, result->usual);
        if (result->usual) print_field(vkmoe_knob_describe((vkmoe_knob)knob)->name, text.text);
    }
}

static void put_layer(json_object *object, const subject *layer, const search_result *found) {
    put_text(object, "shape", layer->shape.text);
    put_text(object, "type", layer->type.text);
    put_count(object, "candidates", found->tried);
    put_count(object, "left_out", found->rejected);
    json_object *knobs = put_object(object, "knobs");
    for (uint32_t knob = 0; knob < VKMOE_KNOB_COUNT; knob++) {
        const knob_result *result = &found->knobs[knob];
        if (!result->usual) continue;
        json_object *entry = put_object(knobs, vkmoe_knob_describe((vkmoe_knob)knob)->name);
        put_count(entry, "default", result->usual);
        put_count(entry, "best", result->best);
        put_number(entry, "speedup", result->speedup);
        put_flag(entry, "noisy", result->noisy);
    }
}

static int tune_chain(const job *work, chain *layers, search_result *found) {
    vkmoe_error error;
    if (vkmoe_description_validate(&layers->description, &error) != VKMOE_OK)
        return FAIL("%s: %s", layers->name, error.message);
    const uint32_t copies = chain_copies_fitting(layers);
    if (!copies) return FAIL("%s does not fit the device", layers->name);
    precision_complain(work->device, layers->precision, &layers->description, 0);
    if (chain_load(layers, copies, &error) != VKMOE_OK ||
        search_knobs(layers, found, &error) != VKMOE_OK)
        return FAIL("%s: %s", layers->name, error.message);
    TRY_LIBRARY(
        vkmoe_device_save_tuning(work->device, &layers->description, &found->tuning, &error));
    uint32_t noisy = 0;
    for (uint32_t knob = 0; knob < VKMOE_KNOB_COUNT; knob++) noisy += found->knobs[knob].noisy;
    if (noisy)
        complain("%s: the times were too noisy to change %s; stop other work on the machine, and "
                 "tune again",
                 layers->name, plural_line(noisy, "knob").text);
    return EXIT_OK;
}

static int tune_subject(const job *work, const subject *layer) {
    chain layers = {.device = work->device,
                    .description = layer->description,
                    .precision = work->given->precision,
                    .name = layer->name.text};
    search_result found;
    const int code = tune_chain(work, &layers, &found);
    chain_unload(&layers);
    TRY(code);
    if (!work->layers) print_layer(layer->name.text, &found);
    else {
        put_layer(add_child(work->layers, json_object_new_object()), layer, &found);
        stopping_keep_json(work->document, false);
    }
    return EXIT_OK;
}

/* The usual layers have 4-bit and 16-bit weights, whose tiles carry over to most others. */
static int tune_layers(const job *work, subject_list *list) {
    static const number_list TYPES = {2, {VKMOE_FORMAT_Q4_0, VKMOE_FORMAT_F16}};
    const bool software = vkmoe_device_get_info(work->device)->kind == VKMOE_DEVICE_SOFTWARE;
    if (!list->count) subjects_add_shape(list, software ? "tiny" : "v2-lite", &TYPES);
    int code = EXIT_OK;
    for (uint32_t i = 0; i < list->count; i++)
        if (tune_subject(work, &list->items[i]) != EXIT_OK) code = EXIT_FAILED;
    return code;
}

static int tune_device(job *work, subject_list *list) {
    vkmoe_error error;
    const options *given = work->given;
    TRY_LIBRARY(open_bare_device(given, given->device.device, &work->device, &error));
    if (vkmoe_device_count_members(work->device) > 1)
        return MISUSE("tune takes one device at a time");
    /* Saving says what is wrong with a file that cannot be added to. */
    vkmoe_device_use_folder(work->device, NULL, NULL);
    if (given->own[0]) vkmoe_device_load_tuning(work->device, given->own[0], NULL);
    TRY_LIBRARY(vkmoe_device_save_tuning(work->device, NULL, NULL, &error));
    const vkmoe_device_info *info = vkmoe_device_get_info(work->device);
    const char *path = vkmoe_device_get_tuning_path(work->device);
    json_object *document = work->document = json_object_new_object();
    put_child(document, "device", device_json(info));
    put_text(document, "file", path);
    if (GIVEN(given, JSON)) work->layers = put_list(document, "layers");
    else print_line("%s", device_line(info).text);
    const int code = tune_layers(work, list);
    if (work->layers) stopping_print_json(document);
    else if (code == EXIT_OK) print_line("Stored in %s", path);
    json_object_put(document);
    return code;
}

static int tune(const options *given) {
    static subject_list list;
    TRY(subjects_read(given, "tune", &list));
    job work = {.given = given};
    const int code = tune_device(&work, &list);
    close_device(work.device);
    return code;
}

static const option_row OWN[] = {
    {"output", "FILE", "add to this file, instead of the one that later runs find", NULL}};

const command TUNE_COMMAND = {
    .name = "tune",
    .summary = "Find the fastest kernels for a device, and store them for later runs",
    .usage = "[MODEL | --shape LIST | --custom SIZES] [OPTION...]",
    .details =
        "Tries workgroup sizes, tiles and the token count at which paths change, and checks\n"
        "each against the CPU reference. Layers are named as for bench. With none, it tunes\n"
        "V2-Lite in q4_0 and f16, whose tiles then serve other layers too.",
    .example = "DeepSeek-V2-Lite/",
    .model = MODEL_OPTIONAL,
    .accepted = SUBJECT_OPTIONS | (DEVICE_OPTIONS & ~(OPTION_BIT(TUNING) | OPTION_BIT(MEMORY))),
    .own = OWN,
    .own_count = VKMOE_COUNT(OWN),
    .run = tune,
};

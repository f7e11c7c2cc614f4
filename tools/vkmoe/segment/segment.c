/* vkmoe segment */
#include "common/layer_report.h"
#include "common/options.h"
#include "common/stopping.h"

enum { FACTOR, OUTPUT, SHARED };

static const option_row OWN[] = {
    [FACTOR] = {"factor", "M", "cut each expert into M, and choose M times as many", NULL},
    [OUTPUT] = {"output", "DIR", "a new or empty folder for the result", NULL},
    [SHARED] = {"shared", "N", "make N of the resulting experts shared, which changes the function",
                NULL},
};

static const struct {
    const char *name, *words;
} COMPENSATIONS[] = {
    [VKMOE_COMPENSATION_NONE] = {"none", "keep their size"},
    [VKMOE_COMPENSATION_SCALE] = {"scale", "shrink, and the scale makes up for it"},
    [VKMOE_COMPENSATION_DOWN_WEIGHTS] = {"down_weights",
                                         "shrink, and the down weights make up for it"},
};

static bool show_progress(void *activity, uint64_t done_bytes, uint64_t total_bytes) {
    progress_show_bytes(activity, done_bytes, total_bytes);
    return !stopping_is_due();
}

static line model_path(const vkmoe_segment_params *params, const vkmoe_segment_result *result) {
    return line_of("%s/%s", params->output, result->file);
}

static void print_layer(const char *label, const vkmoe_description *layer) {
    line words = line_of("top %u of %u experts of width %u", layer->top_k, layer->experts,
                         layer->routed.width);
    if (layer->shared.width) line_append(&words, ", shared width %u", layer->shared.width);
    print_line("  %-8s%s", label, words.text);
    if (!layer->hash_rows)
        print_line("  %-8s%s combinations%s", "", combinations_line(layer).text,
                   layer->groups ? ", ignoring the group limit" : "");
}

static void print_result(const vkmoe_segment_params *params, const vkmoe_segment_result *result) {
    print_line("Wrote %s: %s, %s of tensors", model_path(params, result).text,
               plural_line(result->blocks, "MoE block").text,
               bytes_line(result->tensor_bytes).text);
    print_layer("before", &result->before);
    print_layer("after", &result->after);
    print_line("  %-8s%s", "gates", COMPENSATIONS[result->compensation].words);
    if (!result->changes_function) print_line("The layers give the same outputs as before.");
    for (uint32_t i = 0; i < result->note_count; i++) print_line("%s", result->notes[i]);
}

static void print_result_json(const vkmoe_segment_params *params,
                              const vkmoe_segment_result *result) {
    json_object *document = json_object_new_object();
    put_text(document, "model", model_path(params, result).text);
    put_count(document, "blocks", result->blocks);
    put_count(document, "tensor_bytes", result->tensor_bytes);
    put_child(document, "before", layer_json(&result->before));
    put_child(document, "after", layer_json(&result->after));
    put_text(document, "compensation", COMPENSATIONS[result->compensation].name);
    put_flag(document, "changes_function", result->changes_function);
    put_flag(document, "needs_vkmoe", result->needs_vkmoe);
    json_object *notes = put_list(document, "notes");
    for (uint32_t i = 0; i < result->note_count; i++) add_text(notes, result->notes[i]);
    print_json(document);
}

static int read_params(const options *given, vkmoe_segment_params *params) {
    if (!given->own[FACTOR] || !given->own[OUTPUT])
        return MISUSE("segment needs --factor M and --output DIR");
    params->output = given->own[OUTPUT];
    TRY(parse_count(&OWN[SHARED], given->own[SHARED], 0, VKMOE_MAX_EXPERTS, &params->shared));
    return parse_count(&OWN[FACTOR], given->own[FACTOR], params->shared ? 1 : 2, VKMOE_MAX_EXPERTS,
                       &params->factor);
}

static int segment(const options *given) {
    vkmoe_segment_params params = {.progress = show_progress, .user = "writing"};
    TRY(read_params(given, &params));
    vkmoe_error error;
    vkmoe_checkpoint *checkpoint;
    TRY_LIBRARY(vkmoe_checkpoint_open(given->model, &given->checkpoint, &checkpoint, &error));
    vkmoe_segment_result result;
    stopping_defer();
    const vkmoe_status status = vkmoe_checkpoint_segment(checkpoint, &params, &result, &error);
    progress_clear();
    vkmoe_checkpoint_close(checkpoint);
    if (status == VKMOE_OK)
        (GIVEN(given, JSON) ? print_result_json : print_result)(&params, &result);
    else complain("%s", error.message);
    stopping_resume();
    return status == VKMOE_OK ? EXIT_OK : EXIT_FAILED;
}

const command SEGMENT_COMMAND = {
    .name = "segment",
    .summary = "Cut a model's experts into narrower ones that give the same outputs",
    .usage = "MODEL --factor M --output DIR [OPTION...]",
    .details = "MODEL is a Hugging Face folder, any file in one, or any part of a GGUF.\n"
               "DIR gets a whole checkpoint of the same kind. No GPU is needed.",
    .example = "Mixtral-8x7B/ --factor 4 --output Mixtral-32x/",
    .model = MODEL_REQUIRED,
    .accepted = OPTION_BIT(GROUPS),
    .own = OWN,
    .own_count = VKMOE_COUNT(OWN),
    .run = segment,
};

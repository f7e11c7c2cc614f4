/* vkmoe inspect */
#include <stdlib.h>

#include "common/describe.h"
#include "common/layer_report.h"
#include "common/options.h"
#include "common/placement_report.h"
#include "model_report.h"

/* More than any released model has layers. Each may cost the parsing of a damaged shard. */
enum { MAX_UNREADABLE_LAYERS = 128 };

static const option_row SEQUENCES = {"sequences", "N", "sequences, each with a cache (default 1)",
                                     NULL};

typedef struct contents {
    const vkmoe_checkpoint_info *info;
    json_object *document, *dense_layers, *unreadable, *moe; /* the document and its lists */
    /* `moe` has an item for each kind of layer. Quantised files alternate a few kinds, so layers
     * that are alike need not be neighbours. */
    vkmoe_description *kinds;
    json_object *layers_by_kind; /* each kind's list of layers, under its JSON as text */
    vkmoe_description *layers;   /* those with experts that can be read */
    uint32_t moe_layer_count;
    totals sums;
    line fit; /* with --memory */
    vkmoe_model_capacity capacity;
    model_report whole;
} contents;

static json_object *layers_of_kind(contents *found, const vkmoe_description *description) {
    json_object *kind = layer_json(description);
    const char *text = json_object_to_json_string(kind);
    json_object *layers = json_object_object_get(found->layers_by_kind, text);
    if (!layers) {
        layers = put_list(found->layers_by_kind, text);
        found->kinds[json_object_array_length(found->moe)] = *description;
        put_child(add_child(found->moe, json_object_get(kind)), "layers", json_object_get(layers));
    }
    json_object_put(kind);
    return layers;
}

static uint32_t unreadable_count(const contents *found) {
    return (uint32_t)json_object_array_length(found->unreadable);
}

static const char *unreadable_text(const contents *found, uint32_t index, const char *key) {
    const json_object *entry = json_object_array_get_idx(found->unreadable, index);
    return json_object_get_string(json_object_object_get(entry, key));
}

static void add_moe_layer(contents *found, uint32_t layer, const vkmoe_description *description) {
    add_child(layers_of_kind(found, description), json_object_new_int64(layer));
    const totals sums = layer_totals(description);
    found->sums.parameters += sums.parameters;
    found->sums.active_parameters += sums.active_parameters;
    found->sums.device_bytes += sums.device_bytes;
    found->layers[found->moe_layer_count++] = *description;
}

static int read_layers(vkmoe_checkpoint *checkpoint, contents *found) {
    for (uint32_t layer = 0; layer < found->info->layers; layer++) {
        if (!vkmoe_checkpoint_is_moe(checkpoint, layer)) {
            add_child(found->dense_layers, json_object_new_int64(layer));
            continue;
        }
        vkmoe_error error;
        vkmoe_description description;
        const vkmoe_status status =
            vkmoe_checkpoint_describe(checkpoint, layer, &description, &error);
        if (status == VKMOE_OK) {
            add_moe_layer(found, layer, &description);
            continue;
        }
        if ((status != VKMOE_ERROR_FILE && status != VKMOE_ERROR_UNSUPPORTED) ||
            unreadable_count(found) == MAX_UNREADABLE_LAYERS)
            return FAIL("%s", error.message);
        json_object *entry = add_child(found->unreadable, json_object_new_object());
        put_count(entry, "layer", layer);
        put_text(entry, "problem", error.message);
    }
    if (found->moe_layer_count || !unreadable_count(found)) return EXIT_OK;
    return FAIL("%s", unreadable_text(found, 0, "problem"));
}

static void estimate_fit(const options *given, contents *found) {
    vkmoe_fit fit = {0};
    vkmoe_error error = {"there is no estimate, since some layers cannot be read"};
    const bool fits = !unreadable_count(found) &&
                      vkmoe_fit_estimate(found->layers, found->moe_layer_count, &given->memory,
                                         NULL, 1, &fit, &error) == VKMOE_OK;
    json_object *object = put_object(found->document, "fit");
    put_fit(object, &fit);
    put_text(object, "problem", fits ? NULL : error.message);
    found->fit = fits ? fit_line(&fit) : line_of("%s", error.message);
}

static long long layer_at(const json_object *layers, size_t index) {
    return json_object_get_int64(json_object_array_get_idx(layers, index));
}

/* "Layers 3-7, 10" */
static line layers_line(const json_object *layers) {
    const size_t count = json_object_array_length(layers);
    line runs = {""};
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && layer_at(layers, last + 1) == layer_at(layers, last) + 1) last++;
        line_add_item(&runs, ", ", "%lld", layer_at(layers, first));
        if (last > first) line_append(&runs, "-%lld", layer_at(layers, last));
    }
    return line_of("Layer%s %s", count == 1 ? "" : "s", runs.text);
}

static void print_heading(line text) {
    putchar('\n');
    print_line("%s", text.text);
}

static void print_layers(const options *given, const contents *found) {
    const vkmoe_checkpoint_info *info = found->info;
    print_line("%s: %s, %u with experts", info->family, plural_line(info->layers, "layer").text,
               found->moe_layer_count + unreadable_count(found));
    if (!info->has_weights)
        print_line("No weights found: types are those that config.json implies.");
    if (info->fp8_block_rows)
        print_line("fp8 has one scale for each block of %u x %u.", info->fp8_block_rows,
                   info->fp8_block_columns);
    if (json_object_array_length(found->dense_layers))
        print_heading(line_of("%s: dense", layers_line(found->dense_layers).text));
    for (size_t i = 0; i < json_object_array_length(found->moe); i++) {
        const json_object *layers =
            json_object_object_get(json_object_array_get_idx(found->moe, i), "layers");
        print_heading(line_of("%s%s:", layers_line(layers).text,
                              json_object_array_length(layers) > 1 ? ", each" : ""));
        layer_print(&found->kinds[i]);
    }
    if (unreadable_count(found)) putchar('\n');
    for (uint32_t i = 0; i < unreadable_count(found); i++)
        print_line("Layer %s cannot be read: %s", unreadable_text(found, i, "layer"),
                   unreadable_text(found, i, "problem"));
    if (!found->moe_layer_count) return;
    print_heading(line_of("%s MoE blocks (without attention, embeddings and dense layers):",
                          unreadable_count(found) ? "Only the readable" : "All"));
    totals_print(&found->sums);
    if (!GIVEN(given, MEMORY)) return;
    print_heading(line_of("With --memory %s:", given->memory_text));
    print_line("  %s", found->fit.text);
}

static int report(const options *given, vkmoe_checkpoint *checkpoint, contents *found) {
    json_object *document = found->document;
    put_text(document, "family", found->info->family);
    put_flag(document, "has_weights", found->info->has_weights);
    put_count(document, "fp8_block_rows", found->info->fp8_block_rows);
    put_count(document, "fp8_block_columns", found->info->fp8_block_columns);
    put_count(document, "layer_count", found->info->layers);
    found->dense_layers = put_list(document, "dense_layers");
    found->unreadable = put_list(document, "unreadable");
    found->moe = put_list(document, "moe");
    TRY(read_layers(checkpoint, found));
    totals_put(document, &found->sums);
    if (GIVEN(given, MEMORY) && found->moe_layer_count) estimate_fit(given, found);
    else put_child(document, "fit", NULL);
    TRY(model_report_make(given, checkpoint, found->capacity, &found->whole));
    put_child(document, "model", model_report_json(given, &found->whole));
    if (GIVEN(given, JSON)) return print_json(json_object_get(document)), EXIT_OK;
    print_layers(given, found);
    putchar('\n');
    model_report_print(given, &found->whole);
    return EXIT_OK;
}

static int inspect(const options *given) {
    vkmoe_error error;
    vkmoe_checkpoint *checkpoint;
    vkmoe_model_capacity capacity = given->capacity;
    TRY(parse_count(&SEQUENCES, given->own[0], 1, VKMOE_MAX_SEQUENCES, &capacity.sequences));
    TRY_LIBRARY(vkmoe_checkpoint_open(given->model, &given->checkpoint, &checkpoint, &error));
    contents found = {.info = vkmoe_checkpoint_get_info(checkpoint),
                      .capacity = capacity,
                      .document = json_object_new_object(),
                      .layers_by_kind = json_object_new_object()};
    found.kinds = calloc(found.info->layers, sizeof *found.kinds);
    found.layers = calloc(found.info->layers, sizeof *found.layers);
    const int code = found.kinds && found.layers ? report(given, checkpoint, &found)
                                                 : FAIL("out of host memory");
    free(found.kinds);
    free(found.layers);
    json_object_put(found.layers_by_kind);
    json_object_put(found.document);
    vkmoe_checkpoint_close(checkpoint);
    return code;
}

const command INSPECT_COMMAND = {
    .name = "inspect",
    .summary = "Show a model's layers, routing, weight types and memory needs",
    .usage = "MODEL [OPTION...]",
    .details = "MODEL is a Hugging Face folder, any file in one, or any part of a GGUF.\n"
               "A config.json alone is enough, and no GPU is needed. With --memory, it says how\n"
               "the weights would divide between that budget and host memory. The whole model's\n"
               "cache is that of --context (default: the trained context, up to 4096).",
    .example = "DeepSeek-V2-Lite/",
    .model = MODEL_REQUIRED,
    .accepted =
        OPTION_BIT(GROUPS) | OPTION_BIT(MEMORY) | OPTION_BIT(CONTEXT) | OPTION_BIT(STEP_TOKENS),
    .own = &SEQUENCES,
    .own_count = 1,
    .run = inspect,
};

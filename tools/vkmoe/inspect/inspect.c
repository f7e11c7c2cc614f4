/* vkmoe inspect */
#include <stdlib.h>

#include "common/describe.h"
#include "common/layer_report.h"
#include "common/options.h"
#include "common/placement_report.h"

/* More than any released model has layers. Each may cost the parsing of a damaged shard. */
enum { MAX_UNREADABLE_LAYERS = 128 };

/* Layers that are alike. Quantised files alternate a few kinds, so they need not be neighbours. */
typedef struct kind {
    vkmoe_description description;
    json_object *json, *layers;
} kind;

typedef struct survey {
    const vkmoe_checkpoint_info *info;
    json_object *dense_layers, *unreadable;
    kind *kinds;
    json_object *kind_indices; /* by their JSON as text */
    uint32_t kind_count, moe_layer_count;
    totals sums;
    vkmoe_description *layers; /* those with experts that can be read */
    const char *budget;        /* NULL without one, and then there is no fit */
    vkmoe_fit fit;
    bool fits;
    vkmoe_error why_not;
} survey;

static kind *find_kind(survey *found, const vkmoe_description *description) {
    json_object *json = layer_json(description);
    const char *text = json_object_to_json_string(json);
    json_object *index = json_object_object_get(found->kind_indices, text);
    if (index) {
        json_object_put(json);
        return &found->kinds[json_object_get_int(index)];
    }
    put_count(found->kind_indices, text, found->kind_count);
    found->kinds[found->kind_count] = (kind){*description, json, json_object_new_array()};
    return &found->kinds[found->kind_count++];
}

static uint32_t unreadable_count(const survey *found) {
    return (uint32_t)json_object_array_length(found->unreadable);
}

static const char *unreadable_text(const survey *found, uint32_t index, const char *key) {
    const json_object *entry = json_object_array_get_idx(found->unreadable, index);
    return json_object_get_string(json_object_object_get(entry, key));
}

static void add_moe_layer(survey *found, uint32_t layer, const vkmoe_description *description) {
    json_object_array_add(find_kind(found, description)->layers, json_object_new_int64(layer));
    const totals sums = layer_totals(description);
    found->sums.parameters += sums.parameters;
    found->sums.active_parameters += sums.active_parameters;
    found->sums.device_bytes += sums.device_bytes;
    found->layers[found->moe_layer_count++] = *description;
}

static int survey_layers(vkmoe_checkpoint *checkpoint, survey *found) {
    for (uint32_t layer = 0; layer < found->info->layers; layer++) {
        if (!vkmoe_checkpoint_is_moe(checkpoint, layer)) {
            json_object_array_add(found->dense_layers, json_object_new_int64(layer));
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
        json_object *entry = json_object_new_object();
        put_count(entry, "layer", layer);
        put_text(entry, "problem", error.message);
        json_object_array_add(found->unreadable, entry);
    }
    return found->moe_layer_count ? EXIT_OK : FAIL("%s", unreadable_text(found, 0, "problem"));
}

static void estimate_fit(const options *given, survey *found) {
    vkmoe_fit fit = {0};
    vkmoe_error error = {"there is no estimate, since some layers cannot be read"};
    found->fits = !unreadable_count(found) &&
                  vkmoe_fit_estimate(found->layers, found->moe_layer_count, &given->memory, NULL, 1,
                                     &fit, &error) == VKMOE_OK;
    found->budget = given->memory_text, found->fit = fit, found->why_not = error;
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
        line_add_item(&runs, ", ", line_of("%lld", layer_at(layers, first)).text);
        if (last > first) line_append(&runs, "-%lld", layer_at(layers, last));
    }
    return line_of("Layer%s %s", count == 1 ? "" : "s", runs.text);
}

static void print_heading(const char *text) {
    putchar('\n');
    print_line("%s", text);
}

static void print_survey(const survey *found) {
    const vkmoe_checkpoint_info *info = found->info;
    print_line("%s: %s, %u with experts", info->family, plural_line(info->layers, "layer").text,
               found->moe_layer_count + unreadable_count(found));
    if (!info->has_weights)
        print_line("No weights found: types are those that config.json implies.");
    if (info->fp8_block_rows)
        print_line("fp8 has one scale for each block of %u x %u.", info->fp8_block_rows,
                   info->fp8_block_columns);
    if (json_object_array_length(found->dense_layers))
        print_heading(line_of("%s: dense", layers_line(found->dense_layers).text).text);
    for (uint32_t i = 0; i < found->kind_count; i++) {
        const json_object *layers = found->kinds[i].layers;
        print_heading(line_of("%s%s:", layers_line(layers).text,
                              json_object_array_length(layers) > 1 ? ", each" : "")
                          .text);
        layer_print(&found->kinds[i].description);
    }
    if (unreadable_count(found)) putchar('\n');
    for (uint32_t i = 0; i < unreadable_count(found); i++)
        print_line("Layer %s cannot be read: %s", unreadable_text(found, i, "layer"),
                   unreadable_text(found, i, "problem"));
    print_heading(line_of("%s MoE blocks (without attention, embeddings and dense layers):",
                          unreadable_count(found) ? "Only the readable" : "All")
                      .text);
    totals_print(&found->sums);
    if (!found->budget) return;
    print_heading(line_of("With --memory %s:", found->budget).text);
    print_line("  %s", found->fits ? fit_line(&found->fit).text : found->why_not.message);
}

static void print_survey_json(const survey *found) {
    json_object *document = json_object_new_object();
    put_text(document, "family", found->info->family);
    put_flag(document, "has_weights", found->info->has_weights);
    put_count(document, "fp8_block_rows", found->info->fp8_block_rows);
    put_count(document, "fp8_block_columns", found->info->fp8_block_columns);
    put_count(document, "layer_count", found->info->layers);
    put_child(document, "dense_layers", json_object_get(found->dense_layers));
    put_child(document, "unreadable", json_object_get(found->unreadable));
    json_object *moe = put_child(document, "moe", json_object_new_array());
    for (uint32_t i = 0; i < found->kind_count; i++) {
        put_child(found->kinds[i].json, "layers", json_object_get(found->kinds[i].layers));
        json_object_array_add(moe, json_object_get(found->kinds[i].json));
    }
    totals_put(document, &found->sums);
    json_object *fit = put_child(document, "fit", found->budget ? fit_json(&found->fit) : NULL);
    if (fit) put_text(fit, "problem", found->fits ? NULL : found->why_not.message);
    print_json(document);
    json_object_put(document);
}

static int inspect(const options *given) {
    vkmoe_error error;
    vkmoe_checkpoint *checkpoint;
    TRY_LIBRARY(vkmoe_checkpoint_open(given->model, &given->checkpoint, &checkpoint, &error));
    survey found = {.info = vkmoe_checkpoint_get_info(checkpoint),
                    .dense_layers = json_object_new_array(),
                    .unreadable = json_object_new_array(),
                    .kind_indices = json_object_new_object()};
    found.kinds = calloc(found.info->layers, sizeof *found.kinds);
    found.layers = calloc(found.info->layers, sizeof *found.layers);
    const int code = found.kinds && found.layers ? survey_layers(checkpoint, &found)
                                                 : FAIL("out of host memory");
    if (code == EXIT_OK && GIVEN(given, MEMORY)) estimate_fit(given, &found);
    if (code == EXIT_OK) (GIVEN(given, JSON) ? print_survey_json : print_survey)(&found);

    for (uint32_t i = 0; i < found.kind_count; i++) {
        json_object_put(found.kinds[i].json);
        json_object_put(found.kinds[i].layers);
    }
    free(found.kinds);
    free(found.layers);
    json_object_put(found.dense_layers);
    json_object_put(found.unreadable);
    json_object_put(found.kind_indices);
    vkmoe_checkpoint_close(checkpoint);
    return code;
}

const command INSPECT_COMMAND = {
    .name = "inspect",
    .summary = "Show a model's layers, routing, weight types and memory needs",
    .usage = "MODEL [OPTION...]",
    .details = "MODEL is a Hugging Face folder, any file in one, or any part of a GGUF.\n"
               "A config.json alone is enough, and no GPU is needed. With --memory, it says how\n"
               "the weights would divide between that budget and host memory.",
    .example = "DeepSeek-V2-Lite/",
    .model = MODEL_REQUIRED,
    .accepted = OPTION_BIT(GROUPS) | OPTION_BIT(MEMORY),
    .run = inspect,
};

#include "model_report.h"

#include "common/layer_report.h"
#include "common/placement_report.h"

static const char *const SCALINGS[] = {[VKMOE_ROPE_UNSCALED] = "none",
                                       [VKMOE_ROPE_LINEAR] = "linear",
                                       [VKMOE_ROPE_LLAMA3] = "llama3",
                                       [VKMOE_ROPE_YARN] = "yarn"};

int model_report_make(const options *given, vkmoe_checkpoint *checkpoint,
                      vkmoe_model_capacity capacity, model_report *report) {
    *report = (model_report){0};
    const vkmoe_architecture *model;
    vkmoe_status status = vkmoe_checkpoint_describe_model(checkpoint, &model, &report->problem);
    if (status == VKMOE_OK)
        status = vkmoe_architecture_get_sizes(model, &capacity, &report->sizes, &report->problem);
    if (status != VKMOE_OK) {
        const bool asked = capacity.context || capacity.sequences || capacity.step_tokens;
        return asked || status == VKMOE_ERROR_MEMORY ? FAIL("%s", report->problem.message)
                                                     : EXIT_OK;
    }
    report->architecture = model;
    if (GIVEN(given, MEMORY))
        vkmoe_model_fit_estimate(model, &capacity, &given->memory, NULL, 1, &report->fit,
                                 &report->misfit);
    return EXIT_OK;
}

static uint64_t cache_bytes(const model_report *report) {
    return report->sizes.cache_bytes * report->architecture->layers;
}

static uint64_t working_bytes(const vkmoe_model_sizes *s) {
    return s->input_bytes + s->state_bytes + s->scratch_bytes + s->logit_bytes +
           s->prediction_bytes;
}

/* Returns how many layers have a window, and gives the widest. */
static uint32_t count_windows(const vkmoe_architecture *model, uint32_t *widest) {
    uint32_t layers = 0;
    *widest = 0;
    for (const vkmoe_block *block = model->blocks; block < model->blocks + model->layers; block++) {
        layers += block->window != 0;
        if (block->window > *widest) *widest = block->window;
    }
    return layers;
}

static line attention_line(const vkmoe_architecture *model) {
    const vkmoe_attention *a = &model->attention;
    line words = line_of("%s, %s of %u", a->latent ? "latent" : "grouped",
                         plural_line(a->heads, "head").text, a->key_size);
    if (a->latent) line_append(&words, " from a latent of %u", a->latent);
    else line_append(&words, " on %s", plural_line(a->kv_heads, "KV head").text);
    if (a->query_rank) line_append(&words, ", queries of rank %u", a->query_rank);
    if (a->sinks) line_append(&words, ", with sinks");
    uint32_t window;
    const uint32_t windowed = count_windows(model, &window);
    if (windowed)
        line_append(&words, ", a window of %u in %s", window, plural_line(windowed, "layer").text);
    return words;
}

static line positions_line(const vkmoe_architecture *model) {
    const vkmoe_rope *rope = &model->attention.rope;
    line words = line_of("rotary on %u values, base %.10g", rope->size, rope->base);
    if (rope->scaling) line_append(&words, ", %s by %g", SCALINGS[rope->scaling], rope->factor);
    if (model->trained_context) line_append(&words, "; trained up to %u", model->trained_context);
    return words;
}

void model_report_print(const options *given, const model_report *report) {
    const vkmoe_architecture *model = report->architecture;
    if (!model) {
        print_line("It does not run as a whole model: %s", report->problem.message);
        return;
    }
    const vkmoe_model_sizes *sizes = &report->sizes;
    const vkmoe_model_capacity *capacity = &sizes->capacity;
    const uint64_t besides_weights = cache_bytes(report) + working_bytes(sizes);
    print_line("The whole model, with %s of %s:", plural_line(capacity->sequences, "sequence").text,
               plural_line(capacity->context, "token").text);
    PRINT_FIELD("attention", "%s", attention_line(model).text);
    PRINT_FIELD("positions", "%s", positions_line(model).text);
    PRINT_FIELD("vocabulary", "%u%s", model->vocabulary,
                model->tied ? ", with the embedding as the head" : "");
    PRINT_FIELD("weights", "%s", bytes_line(sizes->weight_bytes).text);
    PRINT_FIELD("cache", "%s", bytes_line(cache_bytes(report)).text);
    PRINT_FIELD("working memory", "%s for steps of %s, without the MLPs' scratch",
                bytes_line(working_bytes(sizes)).text,
                plural_line(capacity->step_tokens, "token").text);
    PRINT_FIELD("in all", "%s", bytes_line(sizes->weight_bytes + besides_weights).text);
    if (!GIVEN(given, MEMORY)) return;
    PRINT_FIELD("with --memory", "%s",
                *report->misfit.message ? report->misfit.message : fit_line(&report->fit).text);
    if (!*report->misfit.message)
        PRINT_FIELD("", "and %s more on the device for the cache and the steps",
                    bytes_line(besides_weights).text);
}

static void put_attention(json_object *object, const vkmoe_architecture *model) {
    const vkmoe_attention *a = &model->attention;
    put_text(object, "kind", a->latent ? "latent" : "grouped");
    put_count(object, "heads", a->heads);
    put_count(object, "kv_heads", a->kv_heads);
    put_count(object, "key_size", a->key_size);
    put_count(object, "value_size", a->value_size);
    put_count(object, "latent", a->latent);
    put_count(object, "query_rank", a->query_rank);
    put_flag(object, "sinks", a->sinks);
    uint32_t window;
    put_count(object, "windowed_layers", count_windows(model, &window));
    put_count(object, "window", window);
    put_count(object, "rope_size", a->rope.size);
    put_number(object, "rope_base", a->rope.base);
    put_text(object, "rope_scaling", SCALINGS[a->rope.scaling]);
    put_number(object, "rope_factor", a->rope.scaling ? a->rope.factor : 1);
}

json_object *model_report_json(const options *given, const model_report *report) {
    const vkmoe_architecture *model = report->architecture;
    const vkmoe_model_sizes *sizes = &report->sizes;
    json_object *object = json_object_new_object();
    put_text(object, "problem", model ? NULL : report->problem.message);
    if (!model) return object;
    put_attention(put_object(object, "attention"), model);
    put_count(object, "vocabulary", model->vocabulary);
    put_flag(object, "tied", model->tied);
    put_count(object, "trained_context", model->trained_context);
    put_count(object, "context", sizes->capacity.context);
    put_count(object, "sequences", sizes->capacity.sequences);
    put_count(object, "step_tokens", sizes->capacity.step_tokens);
    put_count(object, "weight_bytes", sizes->weight_bytes);
    put_count(object, "cache_bytes", cache_bytes(report));
    put_count(object, "working_bytes", working_bytes(sizes));
    json_object *fit =
        put_child(object, "fit", GIVEN(given, MEMORY) ? json_object_new_object() : NULL);
    if (!fit) return object;
    put_fit(fit, &report->fit);
    put_text(fit, "problem", *report->misfit.message ? report->misfit.message : NULL);
    return object;
}

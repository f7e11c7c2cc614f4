#include "describe.h"

static const struct {
    const char *key, *words;
} KINDS[] = {
    [VKMOE_DEVICE_SOFTWARE] = {"software", "software, not a GPU"},
    [VKMOE_DEVICE_OTHER] = {"other", "virtual or other GPU"},
    [VKMOE_DEVICE_INTEGRATED] = {"integrated", "integrated GPU"},
    [VKMOE_DEVICE_DISCRETE] = {"discrete", "discrete GPU"},
};

line device_line(const vkmoe_device_info *device) {
    return line_of("%s (%s; %s)", device->name, KINDS[device->kind].words,
                   bytes_line(device->memory_bytes).text);
}

json_object *device_json(const vkmoe_device_info *device) {
    json_object *object = json_object_new_object();
    put_count(object, "index", device->index);
    put_text(object, "name", device->name);
    put_text(object, "driver", device->driver);
    put_text(object, "kind", KINDS[device->kind].key);
    put_count(object, "memory_bytes", device->memory_bytes);
    return object;
}

const char *feature_name(uint32_t index) {
    static const char *const NAMES[] = {"matrix", "int8-dot", "float16", "subgroups"};
    return index < VKMOE_COUNT(NAMES) ? NAMES[index] : NULL;
}

const char *precision_name(uint32_t index) {
    static const char *const NAMES[] = {"default", "fast"};
    return index < VKMOE_COUNT(NAMES) ? NAMES[index] : NULL;
}

line features_line(uint32_t features) {
    line names = {""};
    for (uint32_t i = 0; feature_name(i); i++)
        if (features >> i & 1) line_add_item(&names, ",", "%s", feature_name(i));
    return names;
}

json_object *features_json(uint32_t features) {
    json_object *names = json_object_new_array();
    for (uint32_t i = 0; feature_name(i); i++)
        if (features >> i & 1) add_text(names, feature_name(i));
    return names;
}

void put_kernels(json_object *device, const vkmoe_kernel_report *report) {
    json_object *kernels = put_object(device, "kernels");
    put_text(kernels, "few_tokens", report->few_tokens);
    put_text(kernels, "many_tokens", report->many_tokens);
    put_count(kernels, "subgroup_size", report->subgroup_size);
    put_count(kernels, "matrix_m", report->matrix_m);
    put_count(kernels, "matrix_n", report->matrix_n);
    put_count(kernels, "matrix_k", report->matrix_k);
    put_text(kernels, "why_no_matrix", report->why_no_matrix);
    put_text(kernels, "why_no_registers", report->why_no_registers);
    put_text(kernels, "why_no_float16", report->why_no_float16);
    put_text(kernels, "why_no_subgroups", report->why_no_subgroups);
}

void print_field(const char *label, const char *text) {
    if (text) print_line("   %-20s %s", label, text);
}

void print_kernels(const vkmoe_kernel_report *report) {
    line many = line_of("%s", report->many_tokens);
    if (report->matrix_m)
        line_append(&many, " (%u x %u x %u)", report->matrix_m, report->matrix_n, report->matrix_k);
    print_field("few tokens", report->few_tokens);
    print_field("many tokens", many.text);
    if (report->subgroup_size)
        print_field("subgroup size", line_of("%u", report->subgroup_size).text);
    print_field("no matrix kernels", report->why_no_matrix);
    if (!report->why_no_matrix) print_field("no matrix-registers", report->why_no_registers);
    print_field("no float16", report->why_no_float16);
    print_field("no subgroups", report->why_no_subgroups);
}

json_object *verdict_json(const vkmoe_verdict *verdict) {
    json_object *object = json_object_new_object();
    put_flag(object, "passed", verdict->passed);
    put_number(object, "error", verdict->error);
    put_count(object, "worst_token", verdict->worst_token);
    put_count(object, "misrouted", verdict->misrouted);
    return object;
}

line verdict_line(const vkmoe_verdict *verdict, vkmoe_precision precision) {
    const line limit = precision == VKMOE_PRECISION_FAST
                           ? line_of("%.0e, and %.1e for the batch", VKMOE_FAST_TOLERANCE,
                                     VKMOE_FAST_BATCH_TOLERANCE)
                           : line_of("%.0e", VKMOE_TOLERANCE);
    line words = line_of("worst error %.1e (limit %s)", verdict->error, limit.text);
    if (verdict->misrouted)
        line_append(&words, ", %s misrouted", plural_line(verdict->misrouted, "token").text);
    return words;
}

const vkmoe_description *main_mlp(const vkmoe_architecture *model) {
    uint32_t layer = 0;
    while (layer + 1 < model->layers && model->blocks[layer].mlp.experts == 1) layer++;
    return &model->blocks[layer].mlp;
}

line types_line(const vkmoe_description *layer) {
    const vkmoe_expert_description *routed = &layer->routed,
                                   *shared = layer->shared.width ? &layer->shared : routed;
    const vkmoe_format formats[] = {routed->gate_format, routed->up_format, routed->down_format,
                                    shared->gate_format, shared->up_format, shared->down_format};
    line names = {""};
    bool seen[VKMOE_FORMAT_COUNT] = {false};
    for (size_t i = 0; i < VKMOE_COUNT(formats); i++) {
        if (!seen[formats[i]])
            line_add_item(&names, "+", "%s", vkmoe_format_describe(formats[i])->name);
        seen[formats[i]] = true;
    }
    return names;
}

line precision_line(const vkmoe_device *device, vkmoe_precision precision,
                    const vkmoe_description *layer, uint32_t tokens) {
    const char *why =
        precision == VKMOE_PRECISION_FAST ? vkmoe_device_why_not_fast(device, layer, tokens) : NULL;
    return why ? line_of("the fast precision has no effect: %s", why) : (line){""};
}

void precision_complain(const vkmoe_device *device, vkmoe_precision precision,
                        const vkmoe_description *layer, uint32_t tokens) {
    const line text = precision_line(device, precision, layer, tokens);
    if (text.text[0]) complain("%s", text.text);
}

#include "layer_report.h"

#include <string.h>

static const char *const SCORINGS[] = {
    [VKMOE_SCORING_SOFTMAX] = "softmax",
    [VKMOE_SCORING_SIGMOID] = "sigmoid",
    [VKMOE_SCORING_SQRT_SOFTPLUS] = "sqrt-softplus",
};
#define ACTIVATION_NAME(NAME, name, ...) name,
static const char *const ACTIVATIONS[] = {VKMOE_ACTIVATIONS(ACTIVATION_NAME)};

static const char *type_name(vkmoe_format format) { return vkmoe_format_describe(format)->name; }

static double scale_of(const vkmoe_description *layer) {
    return layer->scale != 0 ? layer->scale : 1;
}

/* Keeping every group is no limit. */
static bool limits_groups(const vkmoe_description *layer) {
    return layer->groups_kept < layer->groups;
}

/* Each of top_k factors is below 10^4, and so adds at most one limb. */
enum { LIMB = 10000, MAX_LIMBS = VKMOE_MAX_TOP_K + 1, MAX_SHOWN_DIGITS = 36 };
_Static_assert(VKMOE_MAX_EXPERTS < LIMB && 4 * MAX_LIMBS < sizeof(line), "the digits must fit");

/* C(experts, top_k) of a valid layer, in all of its decimal digits. */
static line combinations_digits(const vkmoe_description *layer) {
    uint32_t limbs[MAX_LIMBS] = {1}; /* the least significant first */
    /* C(n, k) = C(n, k - 1) (n - k + 1) / k, which always divides. */
    for (uint32_t k = 1; k <= layer->top_k; k++) {
        for (uint32_t i = 0, carry = 0; i <= k; i++, carry /= LIMB) {
            carry += limbs[i] * (layer->experts - k + 1);
            limbs[i] = carry % LIMB;
        }
        for (uint32_t i = k + 1, rest = 0; i--; rest %= k) {
            rest = rest * LIMB + limbs[i];
            limbs[i] = rest / k;
        }
    }
    line digits = {""};
    for (uint32_t i = layer->top_k + 1; i--;)
        if (digits.text[0] || limbs[i])
            line_append(&digits, "%0*u", digits.text[0] ? 4 : 1, limbs[i]);
    return digits;
}

line combinations_line(const vkmoe_description *layer) {
    const line digits = combinations_digits(layer);
    const size_t count = strlen(digits.text);
    if (count > MAX_SHOWN_DIGITS)
        return line_of("about %c.%.3se%zu", digits.text[0], digits.text + 1, count - 1);
    line grouped = {""};
    for (size_t i = 0; i < count; i++)
        line_append(&grouped, "%s%c", i && (count - i) % 3 == 0 ? "," : "", digits.text[i]);
    return grouped;
}

static uint64_t expert_parameters(const vkmoe_expert_description *expert, uint64_t hidden) {
    if (!expert->width) return 0;
    return 3 * hidden * expert->width + (expert->biased ? 2 * expert->width + hidden : 0);
}

totals layer_totals(const vkmoe_description *layer) {
    const uint64_t hidden = layer->hidden, routed = expert_parameters(&layer->routed, hidden);
    const uint64_t router =
        layer->experts * (hidden + layer->router_biased + layer->selection_biased);
    const uint64_t always =
        router + expert_parameters(&layer->shared, hidden) + (layer->shared_gated ? hidden : 0);
    return (totals){always + layer->experts * routed, always + layer->top_k * routed,
                    vkmoe_description_get_sizes(layer).total_bytes};
}

void totals_put(json_object *object, const totals *sums) {
    put_count(object, "parameters", sums->parameters);
    put_count(object, "active_parameters", sums->active_parameters);
    put_count(object, "device_bytes", sums->device_bytes);
}

void totals_print(const totals *sums) {
    PRINT_FIELD("parameters", "%s, of which %s are active for a token",
                count_line(sums->parameters).text, count_line(sums->active_parameters).text);
    PRINT_FIELD("device memory", "%s", bytes_line(sums->device_bytes).text);
}

static json_object *expert_json(const vkmoe_expert_description *expert) {
    if (!expert->width) return NULL;
    json_object *object = json_object_new_object();
    put_count(object, "width", expert->width);
    put_text(object, "gate_type", type_name(expert->gate_format));
    put_text(object, "up_type", type_name(expert->up_format));
    put_text(object, "down_type", type_name(expert->down_format));
    put_number(object, "clamp", expert->clamp);
    put_flag(object, "biased", expert->biased);
    return object;
}

json_object *layer_json(const vkmoe_description *layer) {
    json_object *object = json_object_new_object();
    put_count(object, "hidden", layer->hidden);
    put_count(object, "experts", layer->experts);
    put_count(object, "top_k", layer->top_k);
    put_child(object, "routed", expert_json(&layer->routed));
    put_child(object, "shared", expert_json(&layer->shared));
    put_flag(object, "shared_gated", layer->shared_gated);
    put_text(object, "activation", ACTIVATIONS[layer->activation]);
    put_text(object, "router_type", type_name(layer->router_format));
    put_flag(object, "router_biased", layer->router_biased);
    put_text(object, "scoring", SCORINGS[layer->scoring]);
    put_flag(object, "selection_biased", layer->selection_biased);
    put_count(object, "groups", limits_groups(layer) ? layer->groups : 0);
    put_count(object, "groups_kept", limits_groups(layer) ? layer->groups_kept : 0);
    put_count(object, "group_best", limits_groups(layer) ? layer->group_best : 0);
    put_count(object, "hash_rows", layer->hash_rows);
    /* As text, since readers of JSON round numbers past 2^53. */
    put_text(object, "combinations", combinations_digits(layer).text);
    put_flag(object, "normalize", layer->normalize);
    put_number(object, "scale", scale_of(layer));
    const totals sums = layer_totals(layer);
    totals_put(object, &sums);
    return object;
}

static line expert_line(const vkmoe_expert_description *expert) {
    line words = line_of("width %u, ", expert->width);
    if (expert->gate_format == expert->up_format && expert->up_format == expert->down_format)
        line_append(&words, "%s", type_name(expert->up_format));
    else
        line_append(&words, "gate %s, up %s, down %s", type_name(expert->gate_format),
                    type_name(expert->up_format), type_name(expert->down_format));
    if (expert->biased) line_append(&words, ", with biases");
    if (expert->clamp > 0) line_append(&words, ", clamped at %g", expert->clamp);
    return words;
}

static line selection_line(const vkmoe_description *layer) {
    if (layer->hash_rows)
        return line_of("%u from a hash table of %u token ids", layer->top_k, layer->hash_rows);
    line words =
        line_of("top %u by score%s", layer->top_k, layer->selection_biased ? " plus bias" : "");
    if (limits_groups(layer))
        line_append(&words, ", in the best %u of %u groups (ranked by their top %u)",
                    layer->groups_kept, layer->groups, layer->group_best);
    return words;
}

void layer_print(const vkmoe_description *layer) {
    PRINT_FIELD("hidden size", "%u", layer->hidden);
    PRINT_FIELD("routed experts", "%u of %s", layer->experts, expert_line(&layer->routed).text);
    line shared = layer->shared.width ? expert_line(&layer->shared) : line_of("none");
    if (layer->shared_gated) line_append(&shared, ", gated");
    PRINT_FIELD("shared expert", "%s", shared.text);
    PRINT_FIELD("activation", "%s", ACTIVATIONS[layer->activation]);
    PRINT_FIELD("router", "%s%s, %s scores", type_name(layer->router_format),
                layer->router_biased ? " with a bias" : "", SCORINGS[layer->scoring]);
    PRINT_FIELD("selection", "%s", selection_line(layer).text);
    line combinations = combinations_line(layer);
    if (layer->hash_rows || limits_groups(layer))
        line_append(&combinations, ", ignoring the %s",
                    layer->hash_rows ? "hash table" : "group limit");
    PRINT_FIELD("combinations", "%s", combinations.text);
    PRINT_FIELD("expert weights", "%snormalised, scaled by %g", layer->normalize ? "" : "not ",
                scale_of(layer));
    const totals sums = layer_totals(layer);
    totals_print(&sums);
}

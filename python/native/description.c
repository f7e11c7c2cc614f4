#include "description.h"

static const char *const SCORINGS[] = {[VKMOE_SCORING_SOFTMAX] = "softmax",
                                       [VKMOE_SCORING_SIGMOID] = "sigmoid",
                                       [VKMOE_SCORING_SQRT_SOFTPLUS] = "sqrt-softplus",
                                       NULL};
#define ACTIVATION_NAME(NAME, name, ...) name,
static const char *const ACTIVATIONS[] = {VKMOE_ACTIVATIONS(ACTIVATION_NAME) NULL};

static PyObject *formats_of(const vkmoe_expert_description *expert) {
    if (!expert->width) return PyTuple_New(0);
    return Py_BuildValue("sss", vkmoe_format_describe(expert->gate_format)->name,
                         vkmoe_format_describe(expert->up_format)->name,
                         vkmoe_format_describe(expert->down_format)->name);
}

static PyObject *flag(bool value) { return value ? Py_True : Py_False; }

PyObject *description_to_dict(const vkmoe_description *description) {
    const vkmoe_description *d = description;
    // clang-format off
    return Py_BuildValue(
        "{sI sI sI sI sI sI sN sN sO sO sO sO sK s{ss sO sd sI sI sI ss sd sd}}",
        "hidden", d->hidden, "experts", d->experts, "top_k", d->top_k, "width", d->routed.width,
        "shared_width", d->shared.width, "hash_rows", d->hash_rows,
        "formats", formats_of(&d->routed), "shared_formats", formats_of(&d->shared),
        "biased", flag(d->routed.biased), "shared_gated", flag(d->shared_gated),
        "router_biased", flag(d->router_biased), "selection_biased", flag(d->selection_biased),
        "device_bytes", (unsigned long long)vkmoe_description_get_sizes(d).total_bytes,
        "rules", "scoring", SCORINGS[d->scoring], "normalize", flag(d->normalize),
        "scale", (double)d->scale, "groups", d->groups, "groups_kept", d->groups_kept,
        "group_best", d->group_best, "activation", ACTIVATIONS[d->activation],
        "clamp", (double)d->routed.clamp, "shared_clamp", (double)d->shared.clamp);
    // clang-format on
}

/* The index of a name, or -1 with an exception. */
static int choose(const char *field, const char *name, const char *const *names) {
    char known[sizeof(vkmoe_error)] = "";
    for (int i = 0; names[i]; i++) {
        if (strcmp(name, names[i]) == 0) return i;
        snprintf(known + strlen(known), sizeof known - strlen(known), " %s", names[i]);
    }
    raise_argument("%s is \"%.60s\", but must be one of:%s", field, name, known);
    return -1;
}

bool description_take_rules(PyObject *rules, vkmoe_description *description) {
    vkmoe_description *d = description;
    const char *scoring_name, *activation_name;
    int normalize;
    if (!PyArg_ParseTuple(rules, "spfIIIsff:Rules", &scoring_name, &normalize, &d->scale,
                          &d->groups, &d->groups_kept, &d->group_best, &activation_name,
                          &d->routed.clamp, &d->shared.clamp))
        return false;
    /* The library would read it as 1. */
    if (d->scale == 0) return raise_argument("scale is 0, but must be finite and not 0");
    const int scoring = choose("scoring", scoring_name, SCORINGS);
    const int activation = scoring < 0 ? -1 : choose("activation", activation_name, ACTIVATIONS);
    if (activation < 0) return false;
    d->scoring = (vkmoe_scoring)scoring, d->activation = (vkmoe_activation)activation;
    d->normalize = normalize;
    return true;
}

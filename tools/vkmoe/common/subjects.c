#include "subjects.h"

#include <string.h>

#include "describe.h"
#include "shapes.h"

const number_list DEFAULT_TOKENS = {3, {1, 32, 512}};

line subject_line(const subject *layer) {
    return line_of("%s %s", layer->shape.text, types_line(&layer->description).text);
}

int subjects_count(const options *given) {
    return (given->model != NULL) + GIVEN(given, SHAPE) + GIVEN(given, CUSTOM) +
           GIVEN(given, SUITE);
}

/* Only the description is taken. Without the norms between them, a chain of real layers would
 * overflow, and routing would collapse onto a few experts. */
static int read_model(const options *given, subject *model) {
    vkmoe_error error;
    vkmoe_checkpoint *checkpoint;
    TRY_LIBRARY(vkmoe_checkpoint_open(given->model, &given->checkpoint, &checkpoint, &error));
    const vkmoe_checkpoint_info *info = vkmoe_checkpoint_get_info(checkpoint);
    uint32_t layer = given->layer;
    if (!GIVEN(given, LAYER))
        while (layer + 1 < info->layers && !vkmoe_checkpoint_is_moe(checkpoint, layer)) layer++;
    model->shape = line_of("%s:%u", info->family, layer);
    const vkmoe_status status =
        vkmoe_checkpoint_describe(checkpoint, layer, &model->description, &error);
    vkmoe_checkpoint_close(checkpoint);
    TRY_LIBRARY(status);
    return EXIT_OK;
}

static int read_custom(const number_list *sizes, subject *custom) {
    vkmoe_error error;
    if (sizes->count != 4 && sizes->count != 5)
        return MISUSE("--custom takes HIDDEN,WIDTH,EXPERTS,K and, for a shared expert, its width");
    const uint32_t *size = sizes->items, shared = sizes->count == 5 ? size[4] : 0;
    custom->shape = line_of("h%u-w%u-e%u-k%u-s%u", size[0], size[1], size[2], size[3], shared);
    custom->description = (vkmoe_description){.hidden = size[0],
                                              .routed.width = size[1],
                                              .experts = size[2],
                                              .top_k = size[3],
                                              .shared.width = shared,
                                              .normalize = true};
    if (vkmoe_description_validate(&custom->description, &error) == VKMOE_OK) return EXIT_OK;
    return MISUSE("--custom: %s", error.message);
}

int subjects_read(const options *given, const char *command_name, subject *own) {
    if (subjects_count(given) > 1)
        return MISUSE("%s takes at most one of MODEL, --shape, --custom%s", command_name,
                      GIVEN(given, SUITE) ? " and --suite" : "");
    if ((GIVEN(given, SUITE) || !subjects_count(given)) && GIVEN(given, TYPE))
        return MISUSE("%s takes no --type for its own choice of layers: add --shape", command_name);
    if (!given->model && (GIVEN(given, LAYER) || GIVEN(given, GROUPS)))
        return MISUSE("--layer and --groups need a MODEL");
    if (given->model) return read_model(given, own);
    return GIVEN(given, CUSTOM) ? read_custom(&given->custom, own) : EXIT_OK;
}

static void set_type(vkmoe_description *layer, vkmoe_format type) {
    layer->routed.gate_format = layer->routed.up_format = layer->routed.down_format = type;
    layer->shared.gate_format = layer->shared.up_format = layer->shared.down_format = type;
}

/* f16 has no blocks, so it suits rows of any length. */
static vkmoe_format default_type(vkmoe_description layer) {
    set_type(&layer, VKMOE_FORMAT_Q4_0);
    return vkmoe_description_validate(&layer, NULL) == VKMOE_OK ? VKMOE_FORMAT_Q4_0
                                                                : VKMOE_FORMAT_F16;
}

static void visit_types(subject layer, const number_list *types, subject_visitor *visit,
                        void *user) {
    for (uint32_t i = 0; i < (types ? types->count : 1); i++) {
        set_type(&layer.description,
                 types ? (vkmoe_format)types->items[i] : default_type(layer.description));
        visit(user, &layer);
    }
}

static subject subject_of(uint32_t shape) {
    return (subject){line_of("%s", shape_name(shape)), shape_describe(shape)};
}

void subjects_visit_shape(const char *name, const number_list *types, subject_visitor *visit,
                          void *user) {
    for (uint32_t shape = 0; shape_name(shape); shape++)
        if (!strcmp(shape_name(shape), name)) visit_types(subject_of(shape), types, visit, user);
}

void subjects_visit_suite(subject_visitor *visit, void *user) {
    for (uint32_t shape = 0; shape_name(shape); shape++) {
        number_list types = {0};
        for (uint32_t type = 0; type < VKMOE_FORMAT_COUNT; type++)
            if (shape_in_suite(shape, (vkmoe_format)type)) types.items[types.count++] = type;
        visit_types(subject_of(shape), &types, visit, user);
    }
}

void subjects_visit_given(const options *given, const subject *own, subject_visitor *visit,
                          void *user) {
    const number_list *types = GIVEN(given, TYPE) ? &given->types : NULL;
    if (given->model && !types) visit(user, own);
    else if (given->model || GIVEN(given, CUSTOM)) visit_types(*own, types, visit, user);
    for (uint32_t i = 0; i < given->shapes.count; i++)
        visit_types(subject_of(given->shapes.items[i]), types, visit, user);
}

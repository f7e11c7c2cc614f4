#include "subjects.h"

#include <string.h>

#include "describe.h"

const number_list DEFAULT_TOKENS = {3, {1, 32, 512}};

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

static void add(subject_list *list, subject layer) {
    layer.type = types_line(&layer.description);
    layer.name = line_of("%s %s", layer.shape.text, layer.type.text);
    list->items[list->count++] = layer;
}

static void add_types(subject_list *list, subject layer, const number_list *types) {
    const number_list usual = {1, {default_type(layer.description)}};
    if (!types->count) types = &usual;
    for (uint32_t i = 0; i < types->count; i++) {
        set_type(&layer.description, (vkmoe_format)types->items[i]);
        add(list, layer);
    }
}

void subjects_add_shape(subject_list *list, const char *name, const number_list *types) {
    uint32_t shape = 0;
    while (strcmp(shape_name(shape), name) != 0) shape++;
    add_types(list, (subject){.shape = line_of("%s", name), .description = shape_describe(shape)},
              types);
}

void subjects_add_suite(subject_list *list) {
    for (size_t i = 0; i < SUITE_LAYERS; i++)
        subjects_add_shape(list, SUITE[i].shape, &(number_list){1, {SUITE[i].type}});
}

int subjects_read(const options *given, const char *command_name, subject_list *list) {
    const int ways =
        (given->model != NULL) + GIVEN(given, SHAPE) + GIVEN(given, CUSTOM) + GIVEN(given, SUITE);
    if (ways > 1)
        return MISUSE("%s takes at most one of MODEL, --shape, --custom%s", command_name,
                      GIVEN(given, SUITE) ? " and --suite" : "");
    if ((GIVEN(given, SUITE) || !ways) && GIVEN(given, TYPE))
        return MISUSE("%s takes no --type for its own choice of layers: add --shape", command_name);
    if (!given->model && (GIVEN(given, LAYER) || GIVEN(given, GROUPS)))
        return MISUSE("--layer and --groups need a MODEL");
    if (GIVEN(given, SUITE)) subjects_add_suite(list);
    for (uint32_t i = 0; i < given->shapes.count; i++)
        subjects_add_shape(list, shape_name(given->shapes.items[i]), &given->types);
    if (!given->model && !GIVEN(given, CUSTOM)) return EXIT_OK;
    subject own = {0};
    TRY(given->model ? read_model(given, &own) : read_custom(&given->custom, &own));
    if (given->model && !GIVEN(given, TYPE)) add(list, own);
    else add_types(list, own, &given->types);
    return EXIT_OK;
}

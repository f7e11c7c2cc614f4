/* vkmoe bench: which cells to measure. */
#include "bench_report.h"
#include "bench_shapes.h"
#include "options.h"

static const number_list DEFAULT_TYPES = {1, {VKMOE_FORMAT_Q4_0}};
static const number_list DEFAULT_TOKENS = {3, {1, 32, 512}};
static const number_list SUITE_TOKENS = {6, {1, 4, 32, 128, 512, 4096}};

typedef struct plan {
    const options *given;
    const number_list *tokens;
    vkmoe_device *device;
    report results;
} plan;

typedef struct subject {
    line shape;
    vkmoe_description description;
} subject;

static int check_usage(const options *given) {
    if ((given->model != NULL) + GIVEN(given, SHAPE) + GIVEN(given, SUITE) != 1)
        return MISUSE("bench needs exactly one of MODEL, --shape and --suite");
    if (GIVEN(given, SUITE) && GIVEN(given, TYPE))
        return MISUSE("--suite has its own types, and takes no --type");
    if (!given->model && (GIVEN(given, LAYER) || GIVEN(given, GROUPS)))
        return MISUSE("--layer and --groups need a MODEL");
    return EXIT_OK;
}

/* "q4_k", or "q4_k+q6_k" for a mix. */
static line types_line(const vkmoe_description *layer) {
    const vkmoe_expert_description *routed = &layer->routed,
                                   *shared = layer->shared.width ? &layer->shared : routed;
    const vkmoe_format formats[] = {routed->gate_format, routed->up_format, routed->down_format,
                                    shared->gate_format, shared->up_format, shared->down_format};
    line names = {""};
    uint32_t seen = 0;
    for (size_t i = 0; i < COUNT(formats); i++) {
        if (!(seen >> formats[i] & 1))
            line_add_item(&names, "+", vkmoe_format_describe(formats[i])->name);
        seen |= 1U << formats[i];
    }
    return names;
}

static void measure_subject(plan *work, const subject *layer) {
    const line type = types_line(&layer->description),
               name = line_of("%s %s", layer->shape.text, type.text);
    chain layers = {.device = work->device,
                    .description = layer->description,
                    .seed = work->given->seed,
                    .name = name.text};
    for (uint32_t i = 0; i < work->tokens->count; i++) {
        cell result = {
            .shape = layer->shape.text, .type = type.text, .tokens = work->tokens->items[i]};
        cell_measure(&layers, &result);
        report_add(&work->results, &result);
    }
    chain_unload(&layers);
}

static void measure_types(plan *work, subject layer, const number_list *types) {
    vkmoe_expert_description *routed = &layer.description.routed,
                             *shared = &layer.description.shared;
    for (uint32_t i = 0; i < types->count; i++) {
        routed->gate_format = routed->up_format = routed->down_format =
            (vkmoe_format)types->items[i];
        shared->gate_format = shared->up_format = shared->down_format =
            (vkmoe_format)types->items[i];
        measure_subject(work, &layer);
    }
}

static void measure_shape(plan *work, uint32_t shape, const number_list *types) {
    measure_types(work, (subject){line_of("%s", shape_name(shape)), shape_describe(shape)}, types);
}

static void measure_suite(plan *work) {
    for (uint32_t shape = 0; shape_name(shape); shape++) {
        number_list types = {0};
        for (uint32_t type = 0; type < VKMOE_FORMAT_COUNT; type++)
            if (shape_in_suite(shape, (vkmoe_format)type)) types.items[types.count++] = type;
        measure_shape(work, shape, &types);
    }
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

static int bench(const options *given) {
    vkmoe_error error;
    subject model = {0};
    TRY(check_usage(given));
    if (given->model) TRY(read_model(given, &model));
    plan work = {.given = given, .tokens = GIVEN(given, SUITE) ? &SUITE_TOKENS : &DEFAULT_TOKENS};
    if (GIVEN(given, TOKEN_LIST)) work.tokens = &given->token_list;
    TRY_LIBRARY(vkmoe_device_open(&given->device, &work.device, &error));
    work.results =
        report_begin(vkmoe_device_get_info(work.device), given->seed, GIVEN(given, JSON));

    if (GIVEN(given, SUITE)) measure_suite(&work);
    else if (given->model && GIVEN(given, TYPE)) measure_types(&work, model, &given->types);
    else if (given->model) measure_subject(&work, &model);
    for (uint32_t i = 0; i < given->shapes.count; i++)
        measure_shape(&work, given->shapes.items[i],
                      GIVEN(given, TYPE) ? &given->types : &DEFAULT_TYPES);

    vkmoe_device_close(work.device);
    return report_end(&work.results);
}

const command BENCH_COMMAND = {
    .name = "bench",
    .summary = "Check a layer against the CPU reference, then time it",
    .usage = "(MODEL | --shape LIST | --suite) [OPTION...]",
    .details = "Weights are generated. A MODEL gives the shape, routing and weight types of its\n"
               "first MoE layer, or of --layer. The figure is the median wall time of one whole\n"
               "layer in a chain of them. Lists are separated by commas.",
    .example = "--shape v3 --type q4_k --tokens 1,32,512",
    .model = MODEL_OPTIONAL,
    .accepted = OPTION_BIT(SHAPE) | OPTION_BIT(TYPE) | OPTION_BIT(TOKEN_LIST) | OPTION_BIT(SUITE) |
                OPTION_BIT(LAYER) | OPTION_BIT(GROUPS) | OPTION_BIT(SEED) | OPTION_BIT(DEVICE) |
                OPTION_BIT(DISABLE),
    .run = bench,
};

/* A tuning file, through to the kernels that its knobs choose. */
#include "gpu/tuning.h"
#include "fuzz.h"
#include "gpu/choice.h"
#include "gpu/context.h"

#include <string.h>

enum { MAX_LAYERS = 4 };

#define DEVICE(shared_kib, threads, subgroup)                                                      \
    .shared_bytes = (shared_kib) << 10, .max_threads = (threads), .max_workgroups = 65535,         \
    .subgroup_size = (subgroup), .vendor_id = 1, .device_id = 2, .driver_id = 3,                   \
    .driver_version = 4

static const vkmoe_capabilities DEVICES[] = {
    {DEVICE(32, 128, 0)},
    {DEVICE(32, 1024, 64), .float16 = true, .int8 = true},
    {DEVICE(48, 1024, 32), .float16 = true, .matrix = {16, 8, 16, 32, .map.row_lanes = 4}},
    {DEVICE(32, 256, 64), .float16 = true, .matrix = {16, 16, 16, 64, .map.row_lanes = 4}},
    {DEVICE(32, 512, 8), .float16 = true, .matrix = {8, 8, 16, 8, .map = {0}}, .lean = true},
};

static vkmoe_description describe(const vkmoe_tuned_layer *tuned) {
    const vkmoe_format format = tuned->format;
    const uint32_t *sizes = tuned->sizes;
    return (vkmoe_description){.hidden = sizes[0],
                               .routed = {sizes[1], format, format, format, .clamp = 0},
                               .experts = sizes[2],
                               .top_k = sizes[3],
                               .shared = {sizes[4], format, format, format, .clamp = 0}};
}

static void check_choice(const vkmoe_capabilities *device, const vkmoe_description *layer,
                         const vkmoe_wishes *wishes) {
    static vkmoe_choice choice;
    vkmoe_choose(device, layer, wishes, &choice);
    EXPECT(choice.chunk_tokens >= 1);
    for (uint32_t job = 0; job < VKMOE_JOB_COUNT; job++) {
        const vkmoe_kernel *kernel = &choice.kernels[job];
        if (kernel->shader == VKMOE_SHADER_NONE) continue;
        const vkmoe_constants *constants = &kernel->constants;
        EXPECT(constants->THREADS >= 1 && constants->THREADS <= device->max_threads);
        EXPECT(16 * constants->SHARED_QUADS <= device->shared_bytes);
        EXPECT(kernel->arithmetic != VKMOE_IN_F16 || device->float16);
    }
}

static void check_layer(vkmoe_context *context, const vkmoe_tuned_layer *tuned) {
    const vkmoe_description layer = describe(tuned);
    if (vkmoe_description_validate(&layer, NULL) != VKMOE_OK) return;
    vkmoe_wishes wishes = {.tokens = {false, layer.hidden, layer.hidden}};
    for (size_t i = 0; i < VKMOE_COUNT(DEVICES); i++) {
        context->capabilities = DEVICES[i];
        EXPECT(vkmoe_knobs_find(context, &layer, NULL, wishes.knobs, NULL) == VKMOE_OK);
        check_choice(&DEVICES[i], &layer, &wishes);
        memcpy(wishes.knobs, tuned->knobs, sizeof wishes.knobs);
        check_choice(&DEVICES[i], &layer, &wishes);
    }
}

static void check_round_trip(const vkmoe_context *context) {
    static char text[VKMOE_MAX_TUNING_BYTES];
    vkmoe_context again = {.capabilities = context->capabilities};
    EXPECT(vkmoe_tuning_accept(&again, text, vkmoe_tuned_print(context, text), NULL) == VKMOE_OK);
    EXPECT(again.tuned.count == context->tuned.count);
    for (uint32_t i = 0; i < again.tuned.count; i++)
        EXPECT(!memcmp(&again.tuned.layers[i], &context->tuned.layers[i],
                       sizeof again.tuned.layers[i]));
    vkmoe_tuned_clear(&again);
}

bool fuzz_tuning(const char *path) {
    vkmoe_bytes text;
    vkmoe_error error;
    if (vkmoe_file_map(path, &text, &error) != VKMOE_OK) return false;
    vkmoe_context context = {.capabilities = DEVICES[0]};
    const bool accepted = vkmoe_tuning_accept(&context, text.data, text.size, &error) == VKMOE_OK;
    EXPECT(accepted || !context.tuned.count);
    vkmoe_platform_unmap(text);
    if (accepted) check_round_trip(&context);
    for (uint32_t i = 0; i < context.tuned.count && i < MAX_LAYERS; i++)
        check_layer(&context, &context.tuned.layers[i]);
    vkmoe_tuned_clear(&context);
    return accepted;
}

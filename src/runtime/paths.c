/* Which kernels a batch gets, and why. */
#include "gpu/choice.h"
#include "gpu/tuning.h"
#include "model/validate.h"
#include "runtime/plans.h"

#include <string.h>
#include <vkmoe/storage.h>

vkmoe_status vkmoe_layer_find_path(const vkmoe_layer *layer, const vkmoe_batch *batch,
                                   const char **path, vkmoe_error *error) {
    VKMOE_REQUIRE(layer, error);
    VKMOE_REQUIRE(path, error);
    VKMOE_TRY(vkmoe_batch_validate(&layer->description, batch, error));
    vkmoe_layer varied;
    VKMOE_TRY(vkmoe_layer_vary(layer, batch->next, &varied, error));
    *path = vkmoe_layer_get_path(&varied, batch->tokens);
    return VKMOE_OK;
}

vkmoe_status vkmoe_device_resolve_tuning(const vkmoe_device *device,
                                         const vkmoe_description *description,
                                         const vkmoe_tuning *asked, vkmoe_tuning *resolved,
                                         vkmoe_error *error) {
    VKMOE_REQUIRE(device, error);
    VKMOE_REQUIRE(resolved, error);
    VKMOE_TRY(vkmoe_description_validate(description, error));
    vkmoe_wishes wishes = {.tokens = {false, description->hidden, description->hidden}};
    VKMOE_TRY(vkmoe_knobs_find(device->context, description, asked, wishes.knobs, error));
    vkmoe_choice choice;
    vkmoe_choose(&device->context->capabilities, description, &wishes, &choice);
    *resolved = (vkmoe_tuning){.head.type = VKMOE_EXTENSION_TUNING};
    memcpy(resolved->knobs, choice.knobs, sizeof choice.knobs);
    return VKMOE_OK;
}

const char *vkmoe_device_why_not_fast(const vkmoe_device *device,
                                      const vkmoe_description *description, uint32_t tokens) {
    const vkmoe_capabilities *capabilities = &device->context->capabilities;
    if (!capabilities->int8 || !description) return capabilities->why_no_int8;
    const char *why = vkmoe_layer_why_no_int8(description);
    if (why) return why;
    vkmoe_wishes wishes = {.tokens = {false, description->hidden, description->hidden}};
    vkmoe_knobs_find(device->context, description, NULL, wishes.knobs, NULL);
    vkmoe_choice choice;
    vkmoe_choose(capabilities, description, &wishes, &choice);
    const bool few = choice.few_arithmetic == VKMOE_IN_INT8;
    const bool many = choice.tiling == VKMOE_TILES_INT8 || choice.tiling == VKMOE_TILES_MATRIX_INT8;
    if (!tokens ? few || many : tokens <= choice.few_tokens ? few : many) return NULL;
    return tokens && tokens <= choice.few_tokens
               ? "for a few tokens, this weight type is faster in f16"
               : "for many tokens, this device takes a path without bytes as the faster";
}

/* Reading and setting a loaded layer's selection bias. */
#include "lab/reference/rules.h"
#include "runtime/memory.h"
#include "runtime/queue.h"

#include <string.h>
#include <vkmoe/core_balance.h>
#include <vkmoe/layer_balance.h>

/* Copies from the host where `from` is set, and else to it. */
static vkmoe_status copy_bias(const vkmoe_layer *layer, const float *from, float *to,
                              vkmoe_error *error) {
    vkmoe_device *device = layer->device;
    vkmoe_range bias;
    VKMOE_TRY(vkmoe_device_check(device, error));
    VKMOE_TRY(vkmoe_bias_locate(&layer->description, layer->router, &bias, error));
    VKMOE_TRY(vkmoe_buffer_reserve(device, &device->staging, bias.bytes, VKMOE_FOR_STAGING, error));
    VKMOE_TRY(vkmoe_queue_begin(device, error));
    if (from) memcpy(device->staging.mapped, from, bias.bytes);
    vkmoe_queue_transfer(device, &device->staging, 0, bias, !from);
    VKMOE_TRY(vkmoe_queue_finish(device, error));
    if (to) memcpy(to, device->staging.mapped, bias.bytes);
    return VKMOE_OK;
}

vkmoe_status vkmoe_layer_get_bias(vkmoe_layer *layer, float *bias, vkmoe_error *error) {
    VKMOE_REQUIRE(layer, error);
    VKMOE_REQUIRE(bias, error);
    return copy_bias(layer, NULL, bias, error);
}

vkmoe_status vkmoe_layer_set_bias(vkmoe_layer *layer, const float *bias, vkmoe_error *error) {
    VKMOE_REQUIRE(layer, error);
    VKMOE_TRY(vkmoe_bias_validate(layer->description.experts, bias, error));
    return copy_bias(layer, bias, NULL, error);
}

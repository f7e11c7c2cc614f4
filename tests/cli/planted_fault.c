/* Linked between the program and the library, to spoil what a real device answers.
 * PLANTED_PATH: the kernel path whose last token comes out 2% too large.
 * PLANTED_MODEL: if set, the logits of 5 ids are 4% too large, and a drawn id is one too high.
 * PLANTED_NAME: the name of the device, which is then a GPU too small for any layer, and is listed
 * twice after one that is not there.
 * PLANTED_SIGNAL: the number of a signal that comes with a batch of 7 tokens.
 * The ceilings cannot be measured. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vkmoe/vkmoe.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
#define WRAP(name) __typeof__(name) __real_##name, __wrap_##name
WRAP(vkmoe_layer_load);
WRAP(vkmoe_layer_run);
WRAP(vkmoe_model_feed);
WRAP(vkmoe_devices_list);
WRAP(vkmoe_device_get_info);
WRAP(vkmoe_device_get_room);
WRAP(vkmoe_device_measure);

static size_t hidden; /* of the layer that was loaded last */

vkmoe_status __wrap_vkmoe_layer_load(vkmoe_device *device, const vkmoe_weights *weights,
                                     const vkmoe_layer_params *params, vkmoe_layer **layer,
                                     vkmoe_error *error) {
    hidden = weights->description.hidden;
    return __real_vkmoe_layer_load(device, weights, params, layer, error);
}

vkmoe_status __wrap_vkmoe_layer_run(vkmoe_layer *layer, const vkmoe_batch *batch,
                                    vkmoe_error *error) {
    const vkmoe_status status = __real_vkmoe_layer_run(layer, batch, error);
    const char *number = getenv("PLANTED_SIGNAL");
    if (number && batch->tokens == 7) raise((int)strtol(number, NULL, 10));
    const char *path = getenv("PLANTED_PATH");
    if (path && !strcmp(path, vkmoe_layer_get_path(layer, batch->tokens)))
        for (size_t i = 0; i < hidden; i++)
            batch->output[(batch->tokens - 1) * hidden + i] *= 1.02F;
    return status;
}

vkmoe_status __wrap_vkmoe_model_feed(vkmoe_model *model, const vkmoe_feed *feeds, uint32_t count,
                                     vkmoe_error *error) {
    const vkmoe_status status = __real_vkmoe_model_feed(model, feeds, count, error);
    if (!getenv("PLANTED_MODEL") || !feeds->logits) return status;
    const size_t logits =
        (size_t)feeds->logit_rows * vkmoe_model_get_architecture(model)->vocabulary;
    for (size_t i = 0; feeds->count == 5 && i < logits; i++) feeds->logits[i] *= 1.04F;
    if (feeds->sampling.top_k) ++*feeds->next_id;
    return status;
}

vkmoe_status __wrap_vkmoe_devices_list(vkmoe_device_info *devices, uint32_t *count,
                                       vkmoe_error *error) {
    const vkmoe_status status = __real_vkmoe_devices_list(devices, count, error);
    if (status != VKMOE_OK || !*count || !getenv("PLANTED_NAME")) return status;
    devices[1] = devices[2] = devices[0];
    devices[0].index = VKMOE_MAX_DEVICES - 1;
    *count = 3;
    return VKMOE_OK;
}

const vkmoe_device_info *__wrap_vkmoe_device_get_info(const vkmoe_device *device) {
    static vkmoe_device_info info;
    info = *__real_vkmoe_device_get_info(device);
    const char *name = getenv("PLANTED_NAME");
    if (name) {
        snprintf(info.name, sizeof info.name, "%s", name);
        info.kind = VKMOE_DEVICE_DISCRETE, info.memory_bytes = 1024;
    }
    return &info;
}

vkmoe_room __wrap_vkmoe_device_get_room(const vkmoe_device *member) {
    return getenv("PLANTED_NAME") ? (vkmoe_room){1024, 0} : __real_vkmoe_device_get_room(member);
}

vkmoe_status __wrap_vkmoe_device_measure(vkmoe_device *device, vkmoe_ceilings *ceilings,
                                         vkmoe_error *error) {
    (void)device, (void)ceilings;
    *error = (vkmoe_error){"out of device memory"};
    return VKMOE_ERROR_MEMORY;
}
/* NOLINTEND(bugprone-reserved-identifier) */

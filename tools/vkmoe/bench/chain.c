#include "chain.h"

#include "skew.h"

enum { FEW_TOKENS = 32, MIN_COPIES = 2, MAX_COPIES = 8 };

#define ROTATED_BYTES 4e9  /* what the copies should add up to */
#define SOFTWARE_BYTES 1e8 /* a software device takes host memory, so large layers get one copy */
#define DOWN_GAIN 0.005F   /* a layer adds so little that the chain's values keep their size */

bool chain_is_on_software(const chain *layers) {
    return vkmoe_device_get_info(layers->device)->kind == VKMOE_DEVICE_SOFTWARE;
}

uint32_t chain_length(const chain *layers, uint32_t tokens) {
    if (chain_is_on_software(layers)) return tokens <= FEW_TOKENS ? 4 : 1;
    return tokens <= FEW_TOKENS ? MAX_CHAIN_LAYERS : 8;
}

uint32_t chain_copies_wanted(const chain *layers) {
    const vkmoe_description *layer = &layers->description;
    const double bytes = (double)vkmoe_description_get_sizes(layer).expert_bytes * layer->experts;
    if (chain_is_on_software(layers)) return bytes > SOFTWARE_BYTES ? 1 : MIN_COPIES;
    const double copies = ROTATED_BYTES / bytes;
    return copies < MIN_COPIES ? MIN_COPIES : copies > MAX_COPIES ? MAX_COPIES : (uint32_t)copies;
}

uint32_t chain_copies_fitting(const chain *layers) {
    const uint32_t members = vkmoe_device_count_members(layers->device);
    vkmoe_room rooms[VKMOE_MAX_DEVICES];
    for (uint32_t i = 0; i < members; i++) {
        rooms[i] = vkmoe_device_get_room(vkmoe_device_get_member(layers->device, i));
        if (!layers->offloads) rooms[i].host_bytes = 0;
    }
    uint32_t copies = chain_copies_wanted(layers);
    vkmoe_description owners[MAX_COPIES];
    for (uint32_t i = 0; i < copies; i++) owners[i] = layers->description;
    vkmoe_fit fits[VKMOE_MAX_DEVICES];
    while (copies && vkmoe_fit_estimate(owners, copies, NULL, rooms, members, fits, NULL) ==
                         VKMOE_ERROR_MEMORY)
        copies--;
    return copies;
}

/* Loads the experts of `weights`, or borrows an earlier layer's copy of them. */
static vkmoe_status load_layer(chain *layers, uint32_t index, const vkmoe_weights *weights,
                               vkmoe_error *error) {
    line activity = line_of("%s: loading copy %u of %u", layers->name, index + 1, layers->copies);
    const vkmoe_layer_params own = {.progress = progress_show_bytes, .user = activity.text};
    const vkmoe_layer_params borrowing = {.experts_of = layers->layers[index % layers->copies]};
    return engine_load(layers, weights, index < layers->copies ? &own : &borrowing,
                       &layers->layers[index], error);
}

/* The trials that find a bias borrow the first layer's experts, so that layer is loaded twice. */
static vkmoe_status load_skewed(chain *layers, uint32_t index, vkmoe_weights *weights,
                                vkmoe_error *error) {
    float passing_bias[VKMOE_MAX_EXPERTS];
    vkmoe_weights copy = *weights, *skewed = index ? &copy : weights;
    float *bias = index ? passing_bias : layers->skewed_bias;
    skew_attach_bias(skewed, bias);
    vkmoe_status status = index ? VKMOE_OK : load_layer(layers, 0, skewed, error);
    progress_show("%s: skewing router %u", layers->name, index + 1);
    if (status == VKMOE_OK) status = skew_tune_bias(layers, skewed, bias, error);
    engine_destroy(layers->layers[index]);
    layers->layers[index] = NULL;
    return status == VKMOE_OK ? load_layer(layers, index, skewed, error) : status;
}

static vkmoe_status add_layer(chain *layers, uint32_t index, vkmoe_error *error) {
    const vkmoe_generate_params params = {.seed = layers->seed * MAX_CHAIN_LAYERS + index,
                                          .down_gain = DOWN_GAIN,
                                          .router_only = index > 0};
    vkmoe_weights *weights;
    VKMOE_TRY(vkmoe_weights_generate(&layers->description, &params, &weights, error));
    if (index == 0) layers->weights = weights;
    weights->experts = layers->weights->experts;
    weights->shared = layers->weights->shared;
    weights->shared_gate = layers->weights->shared_gate;
    const vkmoe_status status = layers->skew > 1 ? load_skewed(layers, index, weights, error)
                                                 : load_layer(layers, index, weights, error);
    if (index > 0) vkmoe_weights_destroy(weights);
    return status;
}

/* What does not fit lies in host memory, and its time would pass for that of the kernels. */
static vkmoe_status require_resident(const chain *layers, vkmoe_error *error) {
    for (uint32_t i = 0; !layers->offloads && i < vkmoe_device_count_members(layers->device); i++)
        if (vkmoe_device_get_fit(vkmoe_device_get_member(layers->device, i)).host_bytes)
            return VKMOE_FAIL(error, VKMOE_ERROR_MEMORY,
                              "the layer does not fit the device's free memory; see --memory");
    return VKMOE_OK;
}

vkmoe_status chain_load(chain *layers, uint32_t copies, vkmoe_error *error) {
    if (layers->copies == copies) return VKMOE_OK;
    chain_unload(layers);
    layers->copies = copies;
    progress_show("%s: generating weights", layers->name);
    vkmoe_status status = VKMOE_OK;
    for (uint32_t index = 0; status == VKMOE_OK && index < chain_length(layers, 1); index++) {
        status = add_layer(layers, index, error);
        if (status == VKMOE_OK) status = require_resident(layers, error);
    }
    if (status != VKMOE_OK) chain_unload(layers);
    return status;
}

void chain_unload(chain *layers) {
    /* Backwards, since later layers borrow from earlier ones. */
    for (uint32_t index = MAX_CHAIN_LAYERS; index-- > 0;) {
        engine_destroy(layers->layers[index]);
        layers->layers[index] = NULL;
    }
    vkmoe_weights_destroy(layers->weights);
    layers->weights = NULL;
    layers->copies = 0;
}

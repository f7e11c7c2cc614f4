/* Runs three random tokens through one MoE layer of a checkpoint, on the best device. */
#include <stdio.h>
#include <stdlib.h>
#include <vkmoe/vkmoe.h>

enum { TOKENS = 3 };

static vkmoe_error error = {"usage: example-runtime CHECKPOINT LAYER"};

static void check(bool failed) {
    if (!failed) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

int main(int argc, char **argv) {
    vkmoe_checkpoint *checkpoint;
    const vkmoe_weights *weights;
    vkmoe_device *device;
    vkmoe_layer *layer;
    check(argc != 3);
    check(vkmoe_checkpoint_open(argv[1], NULL, &checkpoint, &error));
    check(vkmoe_checkpoint_get_weights(checkpoint, strtoul(argv[2], NULL, 10), &weights, &error));
    check(vkmoe_device_open(NULL, &device, &error));
    check(vkmoe_layer_load(device, weights, NULL, &layer, &error));

    static float values[TOKENS * VKMOE_MAX_SIZE];
    const uint32_t hidden = weights->description.hidden;
    const int32_t ids[TOKENS] = {0, 1, 2}; /* only a layer with hash routing reads them */
    const vkmoe_batch batch = {
        .tokens = TOKENS, .input = values, .token_ids = ids, .output = values};
    vkmoe_values_generate(1, values, TOKENS * hidden);
    check(vkmoe_layer_run(layer, &batch, &error));
    for (uint32_t t = 0; t < TOKENS; t++)
        printf("token %u: %g ... %g\n", t, values[t * hidden], values[(t + 1) * hidden - 1]);

    vkmoe_layer_destroy(layer);
    vkmoe_device_close(device);
    vkmoe_checkpoint_close(checkpoint);
    return 0;
}

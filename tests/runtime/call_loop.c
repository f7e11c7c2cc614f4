/* call-loop CHECKPOINT LAYER: for each byte of standard input, times 100 one-token calls on the
 * default device, and prints their nanoseconds on one line. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <vkmoe/vkmoe.h>

enum { CALLS = 100 };

static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv) {
    static float input[VKMOE_MAX_SIZE], output[VKMOE_MAX_SIZE];
    const vkmoe_batch batch = {.tokens = 1, .input = input, .output = output};
    vkmoe_error error = {"usage: call-loop CHECKPOINT LAYER"};
    vkmoe_checkpoint *checkpoint = NULL;
    vkmoe_device *device = NULL;
    vkmoe_layer *layer = NULL;
    const vkmoe_weights *weights;
    bool failed =
        argc != 3 || vkmoe_checkpoint_open(argv[1], NULL, &checkpoint, &error) ||
        vkmoe_checkpoint_get_weights(checkpoint, strtoul(argv[2], NULL, 10), &weights, &error) ||
        vkmoe_device_open(NULL, &device, &error) ||
        vkmoe_layer_load(device, weights, NULL, &layer, &error);
    for (size_t i = 0; i < VKMOE_MAX_SIZE; i++) input[i] = 1;
    while (!failed && getchar() != EOF) {
        for (int i = 0; i < CALLS && !failed; i++) {
            const long long start = now_ns();
            failed = vkmoe_layer_run(layer, &batch, &error);
            printf("%lld ", now_ns() - start);
        }
        putchar('\n');
        fflush(stdout);
    }
    if (failed) fprintf(stderr, "%s\n", error.message);
    vkmoe_layer_destroy(layer);
    vkmoe_device_close(device);
    vkmoe_checkpoint_close(checkpoint);
    return failed;
}

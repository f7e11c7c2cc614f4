/* Continues a prompt of token ids with a whole model, on the best device. */
#include <stdio.h>
#include <stdlib.h>
#include <vkmoe/vkmoe.h>

static vkmoe_error error = {"usage: example-generate MODEL ID,ID,..."};

static void check(bool failed) {
    if (!failed) return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

int main(int argc, char **argv) {
    vkmoe_checkpoint *checkpoint;
    const vkmoe_model_weights *weights;
    vkmoe_ids prompt;
    vkmoe_device *device;
    vkmoe_model *model;
    check(argc != 3);
    check(vkmoe_checkpoint_open(argv[1], NULL, &checkpoint, &error));
    check(vkmoe_checkpoint_get_model(checkpoint, &weights, &error));
    check(vkmoe_ids_parse(argv[2], weights->architecture.vocabulary, &prompt, &error));
    check(vkmoe_device_open(NULL, &device, &error));
    check(vkmoe_model_load(device, weights, NULL, &model, &error));
    vkmoe_checkpoint_close(checkpoint);

    int32_t id;
    vkmoe_feed feed = {.ids = prompt.ids, .count = prompt.count, .next_id = &id};
    for (int i = 0; i < 16; i++) {
        check(vkmoe_model_feed(model, &feed, 1, &error));
        printf("%d\n", id);
        feed.ids = &id, feed.count = 1;
    }

    vkmoe_ids_free(&prompt);
    vkmoe_model_destroy(model);
    vkmoe_device_close(device);
    return 0;
}

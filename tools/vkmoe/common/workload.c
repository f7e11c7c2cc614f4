#include "workload.h"

#include "describe.h"
#include "util/clock.h"

int workload_check_usage(const options *given, const char *command_name) {
    if (!GIVEN(given, LAYER))
        return MISUSE("%s needs --layer N; 'vkmoe inspect' lists the layers", command_name);
    if (GIVEN(given, INPUT) == GIVEN(given, TOKENS))
        return MISUSE("%s needs either --input FILE or --tokens N", command_name);
    if (GIVEN(given, INPUT) && GIVEN(given, SEED))
        return MISUSE("--seed goes with --tokens, not with --input");
    return EXIT_OK;
}

int workload_read_layer(workload *work) {
    vkmoe_error error;
    const options *given = work->given;
    const vkmoe_weights *weights;
    TRY_LIBRARY(vkmoe_checkpoint_open(given->model, &given->checkpoint, &work->checkpoint, &error));
    TRY_LIBRARY(vkmoe_checkpoint_get_weights(work->checkpoint, given->layer, &weights, &error));
    work->weights = *weights;
    work->switched = weights->description;
    return EXIT_OK;
}

int workload_read_tokens(workload *work) {
    vkmoe_error error;
    const options *given = work->given;
    const vkmoe_description *layer = &work->switched;
    if (given->input)
        TRY_LIBRARY(vkmoe_tokens_read(given->input, layer, &work->file_tokens, &error));
    TRY_LIBRARY(given->input
                    ? batch_borrow(layer, &work->file_tokens, &work->tokens, &error)
                    : batch_generate(layer, given->tokens, given->seed, &work->tokens, &error));
    work->tokens.batch.flags = GIVEN(given, RESIDUAL) ? VKMOE_FORWARD_RESIDUAL : 0;
    return EXIT_OK;
}

int workload_load(workload *work) {
    vkmoe_error error;
    line activity = line_of("loading layer %u", work->given->layer);
    const vkmoe_layer_params params = {.progress = progress_show_bytes, .user = activity.text};
    TRY(open_device(work->given, work->given->device.device, &work->device));
    const double opened = vkmoe_now();
    TRY_LIBRARY(vkmoe_layer_load(work->device, &work->weights, &params, &work->layer, &error));
    work->load_seconds = vkmoe_seconds_since(opened);
    return EXIT_OK;
}

void workload_free(workload *work) {
    vkmoe_layer_destroy(work->layer);
    close_device(work->device);
    batch_free(&work->tokens);
    vkmoe_tokens_free(&work->file_tokens);
    vkmoe_checkpoint_close(work->checkpoint);
}

json_object *workload_json(const workload *work) {
    json_object *document = json_object_new_object();
    put_child(document, "device", device_json(vkmoe_device_get_info(work->device)));
    put_count(document, "layer", work->given->layer);
    put_count(document, "tokens", work->tokens.batch.tokens);
    return document;
}

#include "whole_model.h"

#include "describe.h"
#include "util/clock.h"

int ids_check_usage(const char *option_name, const char *text) {
    vkmoe_error error;
    vkmoe_ids list;
    if (!text) return EXIT_OK;
    if (vkmoe_ids_parse(text, INT32_MAX, &list, &error) != VKMOE_OK)
        return MISUSE("--%s: %s", option_name, error.message);
    vkmoe_ids_free(&list);
    return EXIT_OK;
}

int whole_model_check_usage(const options *given, const char *command_name) {
    if (GIVEN(given, IDS) == GIVEN(given, ID_FILE))
        return MISUSE("%s needs either --ids LIST or --input FILE", command_name);
    return ids_check_usage("ids", given->ids);
}

int whole_model_read(whole_model *work) {
    vkmoe_error error;
    const options *given = work->given;
    TRY_LIBRARY(vkmoe_checkpoint_open(given->model, &given->checkpoint, &work->checkpoint, &error));
    TRY_LIBRARY(vkmoe_checkpoint_get_model(work->checkpoint, &work->weights, &error));
    return EXIT_OK;
}

int whole_model_parse_ids(const whole_model *work, const char *option_name, const char *text,
                          vkmoe_ids *list) {
    vkmoe_error error;
    if (text &&
        vkmoe_ids_parse(text, work->weights->architecture.vocabulary, list, &error) != VKMOE_OK)
        return FAIL("--%s: %s", option_name, error.message);
    return EXIT_OK;
}

int whole_model_read_input(whole_model *work) {
    vkmoe_error error;
    const options *given = work->given;
    if (given->ids) return whole_model_parse_ids(work, "ids", given->ids, &work->input);
    TRY_LIBRARY(
        vkmoe_ids_read(given->input, work->weights->architecture.vocabulary, &work->input, &error));
    return EXIT_OK;
}

vkmoe_status whole_model_load_on(const whole_model *work, vkmoe_device *device,
                                 vkmoe_model_capacity capacity, vkmoe_model **model,
                                 vkmoe_error *error) {
    static char activity[] = "loading the model";
    const vkmoe_model_params params = {capacity, .progress = progress_show_bytes, .user = activity};
    return vkmoe_model_load(device, work->weights, &params, model, error);
}

int whole_model_load(whole_model *work, vkmoe_model_capacity capacity) {
    vkmoe_error error;
    const uint32_t trained = work->weights->architecture.trained_context;
    if (trained && capacity.context > trained)
        complain("the model was trained on up to %u ids, and may predict poorly beyond them",
                 trained);
    TRY(open_device(work->given, work->given->device.device, &work->device));
    const double opened = vkmoe_now();
    TRY_LIBRARY(whole_model_load_on(work, work->device, capacity, &work->model, &error));
    work->load_seconds = vkmoe_seconds_since(opened);
    precision_complain(work->device, work->given->precision, NULL, 0);
    return EXIT_OK;
}

void whole_model_free(whole_model *work) {
    vkmoe_model_destroy(work->model);
    close_device(work->device);
    vkmoe_ids_free(&work->input);
    vkmoe_checkpoint_close(work->checkpoint);
}

json_object *whole_model_json(const whole_model *work) {
    json_object *document = json_object_new_object();
    put_child(document, "device", device_json(vkmoe_device_get_info(work->device)));
    put_count(document, "context", vkmoe_model_get_sizes(work->model)->capacity.context);
    put_number(document, "load_seconds", work->load_seconds);
    return document;
}

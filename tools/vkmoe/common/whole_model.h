/* A whole model and the ids for it, as generate, perplexity and bench take them. Each call that
 * returns an int returns an exit code. */
#pragma once

#include "device_options.h"

#define WHOLE_MODEL_USAGE "MODEL (--ids LIST | --input FILE) [OPTION...]"
#define WHOLE_MODEL_OPTIONS                                                                        \
    (OPTION_BIT(IDS) | OPTION_BIT(ID_FILE) | OPTION_BIT(CONTEXT) | OPTION_BIT(STEP_TOKENS) |       \
     OPTION_BIT(GROUPS) | DEVICE_OPTIONS)

/* Set `given`, zero the rest, and make the calls in this order. */
typedef struct whole_model {
    const options *given;
    vkmoe_checkpoint *checkpoint;
    const vkmoe_model_weights *weights;
    vkmoe_ids input;
    vkmoe_device *device;
    vkmoe_model *model;
    double load_seconds;
} whole_model;

int whole_model_check_usage(const options *given, const char *command_name);

/* The form of an option's ids, before any model is read. `text` may be NULL. */
int ids_check_usage(const char *option_name, const char *text);

int whole_model_read(whole_model *work);

/* An option's ids, which must be in the model's vocabulary. A NULL text leaves the list alone. */
int whole_model_parse_ids(const whole_model *work, const char *option_name, const char *text,
                          vkmoe_ids *list);

int whole_model_read_input(whole_model *work);

/* Opens the device too, and warns of a context that is longer than the trained one. */
int whole_model_load(whole_model *work, vkmoe_model_capacity capacity);

/* Only the loading, which shows its progress. */
vkmoe_status whole_model_load_on(const whole_model *work, vkmoe_device *device,
                                 vkmoe_model_capacity capacity, vkmoe_model **model,
                                 vkmoe_error *error);

void whole_model_free(whole_model *work);

/* A new document with `device`, `context` and `load_seconds`. */
json_object *whole_model_json(const whole_model *work);

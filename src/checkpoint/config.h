/* Reading a Hugging Face config.json. The caller names the file in the messages. */
#ifndef VKMOE_CHECKPOINT_CONFIG_H
#define VKMOE_CHECKPOINT_CONFIG_H

#include "checkpoint/json.h"
#include "checkpoint/outline.h"

/* Changes `config`: the keys of a nested text_config move to the top. */
vkmoe_status vkmoe_config_read(json_object *config, vkmoe_outline *outline, vkmoe_error *error);

/* Sets the formats that the config implies and the outline's FP8 block size, or refuses. */
vkmoe_status vkmoe_quantization_read(const json_object *config, vkmoe_outline *outline,
                                     vkmoe_description *layer, vkmoe_error *error);

#endif

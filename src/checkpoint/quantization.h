/* What config.json, or a file beside it, says about how the weights are stored. */
#pragma once

#include "checkpoint/outline.h"
#include "util/json.h"

/* Sets the formats that the config implies and the outline's FP8 block size, or refuses. */
vkmoe_status vkmoe_quantization_read(const json_object *config, vkmoe_outline *outline,
                                     vkmoe_description *layer, vkmoe_error *error);

/* Refuses a quantisation that only a file beside the config states. Names that file itself. */
vkmoe_status vkmoe_quantization_check_folder(const char *config_path, vkmoe_error *error);

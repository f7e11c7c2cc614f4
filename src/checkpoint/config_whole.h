/* What a config.json says about the model around its MoE layers. */
#pragma once

#include "checkpoint/config.h"

/* Sets the outline's `whole`, after vkmoe_config_read. A failure is kept there. */
void vkmoe_config_read_whole(json_object *config, vkmoe_outline *outline);

/* What the loading of a model takes from that of a layer. */
#pragma once

#include "runtime/uploads.h"

/* That a device is there, is no member of another, and is not lost. */
vkmoe_status vkmoe_device_check_loadable(vkmoe_device *device, vkmoe_error *error);

/* Loads valid weights on this member alone. The tally's total has their bytes already. */
vkmoe_status vkmoe_layer_load_whole(vkmoe_device *member, const vkmoe_weights *weights,
                                    vkmoe_tally *tally, vkmoe_layer **layer, vkmoe_error *error);

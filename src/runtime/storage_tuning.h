/* A device's tuning file. */
#pragma once

#include "runtime/state.h"

/* Makes the file at `path` the device's tuning. It takes over the string, which may be NULL. */
vkmoe_status vkmoe_tuning_load(vkmoe_device *device, char *path, bool optional, vkmoe_error *error);

/* A device's tuning file. */
#ifndef VKMOE_RUNTIME_STORAGE_TUNING_H
#define VKMOE_RUNTIME_STORAGE_TUNING_H

#include "runtime/state.h"

/* Makes the file at `path` the device's tuning. It takes over the string, which may be NULL. */
vkmoe_status vkmoe_tuning_load(vkmoe_device *device, char *path, bool optional, vkmoe_error *error);

#endif

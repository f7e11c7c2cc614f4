/* Opening the device that a command's options ask for. */
#pragma once

#include "options.h"

#define DEVICE_OPTIONS                                                                             \
    (OPTION_BIT(DEVICE) | OPTION_BIT(DISABLE) | OPTION_BIT(PRECISION) | OPTION_BIT(TUNING) |       \
     OPTION_BIT(MEMORY))

/* For a device that the user did not name. Says so if it is the CPU. */
void warn_of_software(const vkmoe_device_info *device);

/* With the options' features, precision and budget, but no files. */
vkmoe_status open_bare_device(const options *given, const char *name, vkmoe_device **device,
                              vkmoe_error *error);

/* The same with the user's pipelines and tuning. Returns an exit code. */
int open_device(const options *given, const char *name, vkmoe_device **device);

/* First tells the user of any kernel that could not be built. Accepts NULL. */
void close_device(vkmoe_device *device);

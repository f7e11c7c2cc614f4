/* What a device keeps between runs: compiled pipelines, and its tuning. Make these calls before
 * loading layers. After a failure the device is as usable as before. */
#ifndef VKMOE_STORAGE_H
#define VKMOE_STORAGE_H

#include <vkmoe/runtime.h>

/* Keeps the device's pipelines in `folder`, which is made when there is something to write, and
 * takes the tuning that is stored there for the device, if any. NULL is the user's own folder:
 * VKMOE_CACHE, else vkmoe in XDG_CACHE_HOME, ~/.cache or LOCALAPPDATA; an empty VKMOE_CACHE means
 * none. No other call reads the environment. A tuning file that is stale or damaged fails the call,
 * and is ignored; pipelines that cannot be read or written are just compiled again. */
VKMOE_API vkmoe_status vkmoe_device_use_folder(vkmoe_device *device, const char *folder,
                                               vkmoe_error *error);

/* Takes the tuning from this file instead, or with NULL from none. Of several devices that were
 * opened as one, it must suit the first. */
VKMOE_API vkmoe_status vkmoe_device_load_tuning(vkmoe_device *device, const char *path,
                                                vkmoe_error *error);

/* Unstable from here on: only the program and the Python package need these, and any release may
 * change them. */

/* How many layers the device's tuning holds. */
VKMOE_API uint32_t vkmoe_device_count_tuned(const vkmoe_device *device);

/* The file that was last named or looked for, whether it exists or not. May be NULL. */
VKMOE_API const char *vkmoe_device_get_tuning_path(const vkmoe_device *device);

/* Adds a layer's knobs to that file, which appears whole or not at all, and keeps what it holds for
 * other devices and drivers. They serve plans that are made from then on. A file that cannot be
 * read is left alone, with a failure, unless it is a damaged one in the device's folder. With a
 * NULL description, this only checks that. */
VKMOE_API vkmoe_status vkmoe_device_save_tuning(vkmoe_device *device,
                                                const vkmoe_description *description,
                                                const vkmoe_tuning *tuning, vkmoe_error *error);

/* The knobs as they come out for a layer: with defaults filled in, values that do not fit replaced,
 * and 0 where a knob has no part. `asked` may be NULL, for the device's tuning. */
VKMOE_API vkmoe_status vkmoe_device_resolve_tuning(const vkmoe_device *device,
                                                   const vkmoe_description *description,
                                                   const vkmoe_tuning *asked,
                                                   vkmoe_tuning *resolved, vkmoe_error *error);

#endif

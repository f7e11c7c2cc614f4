/* A folder that is filled under another name, and then takes its own in one step. */
#pragma once

#include "util/file.h"

typedef struct vkmoe_new_folder {
    char *target, *path; /* `path` is set once the folder exists */
    bool borrowed;       /* the folder is the user's empty one, moved aside */
} vkmoe_new_folder;

/* Checks `output` and changes nothing. It must not be in the folder of the model's `config`, which
 * may be NULL. Takes a zeroed `made`. */
vkmoe_status vkmoe_new_folder_choose(vkmoe_new_folder *made, const char *output, const char *config,
                                     vkmoe_error *error);

vkmoe_status vkmoe_new_folder_open(vkmoe_new_folder *made, vkmoe_error *error);

/* Publishes the folder if `status` is VKMOE_OK, and otherwise undoes all. Returns the outcome. */
vkmoe_status vkmoe_new_folder_close(vkmoe_new_folder *made, vkmoe_status status,
                                    vkmoe_error *error);

/* A folder that is filled under another name, and then takes its own in one step. */
#ifndef VKMOE_LAB_SEGMENT_STAGING_H
#define VKMOE_LAB_SEGMENT_STAGING_H

#include "util/file.h"

typedef struct vkmoe_staging {
    char *target, *path; /* `path` is set once the folder exists */
    bool borrowed;       /* the folder is the user's empty one, moved aside */
} vkmoe_staging;

/* Checks `output` and changes nothing. `input_folder` may be NULL. Takes a zeroed `staging`. */
vkmoe_status vkmoe_staging_choose(vkmoe_staging *staging, const char *output,
                                  const char *input_folder, vkmoe_error *error);

vkmoe_status vkmoe_staging_open(vkmoe_staging *staging, vkmoe_error *error);

/* Publishes the folder if `status` is VKMOE_OK, and otherwise undoes all. Returns the outcome. */
vkmoe_status vkmoe_staging_close(vkmoe_staging *staging, vkmoe_status status, vkmoe_error *error);

/* What follows a path's last separator. */
const char *vkmoe_path_name(const char *path);

/* For resolved paths. */
bool vkmoe_path_is_inside(const char *path, const char *folder);

#endif

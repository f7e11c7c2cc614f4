/* Running a layer with other routing than its own, on the same weights. */
#ifndef VKMOE_SWITCHES_H
#define VKMOE_SWITCHES_H

#include <vkmoe/model.h>

/* Chain it to a vkmoe_batch, or to vkmoe_plan_params. Zero leaves a rule as the layer has it. The
 * runtime builds the pipelines that each new set of switches changes, and keeps those of the 32
 * sets that it used last. A hash layer has none. */
typedef struct vkmoe_switches {
    vkmoe_extension head; /* VKMOE_EXTENSION_SWITCHES */
    uint32_t top_k;       /* which is then the row length of expert_ids and expert_weights too */
    uint32_t masked;      /* a token passes over this many of its best experts */
    /* The experts lie on `devices` in equal runs, and a token reaches at most `devices_kept`. This
     * replaces the layer's groups; a device ranks as a group did, or else by its best expert. */
    uint32_t devices, devices_kept;
} vkmoe_switches;

/* The description with all switches but `masked` applied, or why they do not suit it. `switches`
 * may be NULL. */
VKMOE_API vkmoe_status vkmoe_switches_apply(const vkmoe_switches *switches,
                                            const vkmoe_description *description,
                                            vkmoe_description *switched, vkmoe_error *error);

#endif

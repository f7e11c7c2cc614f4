/* The layers that were tuned on a context's device, and which knobs a plan takes from them. */
#pragma once

#include "gpu/context.h"

vkmoe_status vkmoe_knob_validate(vkmoe_knob knob, uint32_t value, vkmoe_error *error);

/* The knobs that are `asked` for, or if that is NULL, those that the tuned layers suggest. */
vkmoe_status vkmoe_knobs_find(const vkmoe_context *context, const vkmoe_description *description,
                              const vkmoe_tuning *asked, uint32_t *knobs, vkmoe_error *error);

/* A description on this context, with no knobs set. */
vkmoe_tuned_layer vkmoe_tuned_layer_of(const vkmoe_context *context,
                                       const vkmoe_description *description);

/* Replaces an equal layer. Where there is no more room, the earliest makes way. */
vkmoe_status vkmoe_tuned_add(vkmoe_context *context, const vkmoe_tuned_layer *layer,
                             vkmoe_error *error);

void vkmoe_tuned_clear(vkmoe_context *context);

/* As vkmoe_tuning_accept. With `others`, which has room for `bytes` + 2, the file need have no part
 * for the device, and those for other devices and drivers are copied there. */
vkmoe_status vkmoe_tuning_split(vkmoe_context *context, const void *text, size_t bytes,
                                char *others, vkmoe_error *error);

/* Writes what vkmoe_tuning_accept reads, into VKMOE_MAX_TUNING_BYTES. Returns its length. */
size_t vkmoe_tuned_print(const vkmoe_context *context, char *text);

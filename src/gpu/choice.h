/* Kernel choice: pure functions of a device's capabilities, a layer and a token count. */
#pragma once

#include "gpu/choice_few.h"
#include "gpu/choice_tiles.h"

/* The description must be valid. */
void vkmoe_choose(const vkmoe_capabilities *device, const vkmoe_description *description,
                  const vkmoe_wishes *wishes, vkmoe_choice *choice);

/* Its first step: empties the choice, and gives it the kernels that pack the experts. */
vkmoe_choosing vkmoe_choosing_of(const vkmoe_capabilities *device,
                                 const vkmoe_description *description, const vkmoe_wishes *wishes,
                                 vkmoe_choice *choice);

vkmoe_kernel vkmoe_pack_kernel(vkmoe_format format);

/* Whether the layer is too small to fill a workgroup with one token, or to repay a separate pass
 * over its hidden values. */
bool vkmoe_layer_is_small(const vkmoe_description *description);

/* Why no device multiplies it in bytes, as a phrase, or NULL. */
const char *vkmoe_layer_why_no_int8(const vkmoe_description *description);

/* A layer's attention: the projections in, the heads, and the projections out. Latent attention
 * multiplies its queries by the keys' expansion first, and expands its values afterwards. */
#pragma once

#include "gpu/stepping.h"

/* From the state to the state, with the addresses of the layer's part and of its cache. */
void vkmoe_record_attention(vkmoe_stepping *s, uint32_t layer, uint64_t part, uint64_t cache);

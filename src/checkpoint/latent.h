/* Latent attention's expansions, where one matrix has each head's rows for its key and then for its
 * value. The key's are needed transposed. */
#pragma once

#include <vkmoe/architecture.h>

/* The format of the transposed keys. Blocks and their scales run along rows, so only plain floats
 * can be viewed that way. */
vkmoe_format vkmoe_latent_key_format(vkmoe_format stored);

/* One view of each kind for each head. Keys of another format than the above are left as stored. */
void vkmoe_latent_split(const vkmoe_attention *a, vkmoe_matrix both, vkmoe_matrix *keys,
                        vkmoe_matrix *values);

/* Transposes keys that were left as stored into new memory, which the caller frees. */
vkmoe_status vkmoe_latent_expand(vkmoe_matrix *keys, uint32_t heads, uint16_t **memory,
                                 vkmoe_error *error);

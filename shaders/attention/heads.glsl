// What the attention kernels share: the sizes of heads, and where a sequence's cache lies.
#include "model_interface.h"

layout(push_constant) uniform Push { vkmoe_attend_push push; };

const uint GROUP_HEADS = HEADS / KV_HEADS;

// Latent attention works on keys and values before their expansion, where a value is the start of
// its key. A quad is eight f16 here.
const uint KEY_COLUMNS = LATENT != 0 ? LATENT + ROPE_SIZE : KEY_SIZE, KEY_QUADS = KEY_COLUMNS / 8;
const uint VALUE_COLUMNS = LATENT != 0 ? LATENT : VALUE_SIZE;
const uint FIRST_VALUE_QUAD = LATENT != 0 ? 0 : KEY_QUADS;
const uint CACHED_QUADS = FIRST_VALUE_QUAD + VALUE_COLUMNS / 8 + (LATENT != 0 ? ROPE_SIZE / 8 : 0);

// In bits, as all scores are. A hidden key's score lies far below that of no key at all.
const float NO_SCORE = -1e29, HIDDEN_SCORE = -1e30;

// A token's position, and its sequence's cache for one KV head. Neither can lie outside the cache
// unless the sequence does.
struct Place {
    uint position;
    uvec2 cache;
};

Place place_of(uint token, uint kv_head) {
    const uvec4 known = Quads(push.tokens).v[token];
    const uint first = (known.z * KV_HEADS + kv_head) * push.context;
    return Place(min(known.y, push.context - 1), advanced(push.cache, first * 16 * CACHED_QUADS));
}

// In quads from the start of the scratch.
uint prepared_query(uint kv_head, uint token, uint group_head) {
    return push.at.prepared / 4 +
           ((kv_head * push.token_count + token) * GROUP_HEADS + group_head) * KEY_QUADS;
}

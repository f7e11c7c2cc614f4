/* What follows from a valid architecture, and the checks of its weights part by part. */
#pragma once

#include <vkmoe/sequences.h>

static inline float vkmoe_or_one(float scale) { return scale != 0 ? scale : 1; }

/* Of a key and a value as attention takes them: in latent attention, before their expansion. */
static inline uint32_t vkmoe_key_columns(const vkmoe_attention *a) {
    return a->latent ? a->latent + a->rope.size : a->key_size;
}

static inline uint32_t vkmoe_value_columns(const vkmoe_attention *a) {
    return a->latent ? a->latent : a->value_size;
}

/* What the cache holds for one position of one KV head. A latent is its own value. */
static inline uint32_t vkmoe_cached_columns(const vkmoe_attention *a) {
    return vkmoe_key_columns(a) + (a->latent ? 0 : a->value_size);
}

/* The lengths of a block's query_norm and key_norm. 0: it has none. */
uint32_t vkmoe_query_norm_size(const vkmoe_attention *a);
uint32_t vkmoe_key_norm_size(const vkmoe_attention *a);

/* "query_down", "query" and so on. */
const char *vkmoe_projection_name(vkmoe_projection projection);

/* Field by field, as vkmoe_descriptions_equal. */
bool vkmoe_architectures_equal(const vkmoe_architecture *a, const vkmoe_architecture *b);

/* As vkmoe_part_validate: one layer's views outside its MLP, and those outside all layers. */
vkmoe_status vkmoe_block_validate(const vkmoe_model_weights *weights, uint32_t layer,
                                  vkmoe_error *error);
vkmoe_status vkmoe_ends_validate(const vkmoe_model_weights *weights, vkmoe_error *error);

vkmoe_status vkmoe_sampling_validate(const vkmoe_sampling *sampling, vkmoe_error *error);

/* That a sequence is one of `count`, and not yet `taken`, which it then is. */
vkmoe_status vkmoe_sequence_claim(uint32_t sequence, uint32_t count, bool *taken,
                                  vkmoe_error *error);

/* That ids `first` to `end` - 1 of the array lie within the vocabulary. */
vkmoe_status vkmoe_ids_validate(const int32_t *ids, uint32_t first, uint32_t end,
                                uint32_t vocabulary, vkmoe_error *error);

/* Whole models the easy way: load one, feed it ids, and get the next id or the logits. */
#ifndef VKMOE_RUNTIME_MODEL_H
#define VKMOE_RUNTIME_MODEL_H

#include <vkmoe/placement.h>
#include <vkmoe/sequences.h>

/* A model whose weights are on a device, with the ids and the cache of each sequence. */
typedef struct vkmoe_model vkmoe_model;

typedef struct vkmoe_model_params {
    vkmoe_model_capacity capacity;
    /* As in vkmoe_layer_params. */
    void (*progress)(void *user, uint64_t done_bytes, uint64_t total_bytes);
    void *user;
    const vkmoe_extension *next;
} vkmoe_model_params;

/* Makes room for the caches, and copies the weights to the device, or to host memory those routed
 * experts and dense MLPs that its budget has no room for. The members of a list each take a run of
 * layers. The views are not used afterwards. `params` may be NULL. */
VKMOE_API vkmoe_status vkmoe_model_load(vkmoe_device *device, const vkmoe_model_weights *weights,
                                        const vkmoe_model_params *params, vkmoe_model **model,
                                        vkmoe_error *error);

/* Accepts NULL. Destroy it before its device. */
VKMOE_API void vkmoe_model_destroy(vkmoe_model *model);

/* The model's own copies. */
VKMOE_API const vkmoe_architecture *vkmoe_model_get_architecture(const vkmoe_model *model);
VKMOE_API const vkmoe_model_sizes *vkmoe_model_get_sizes(const vkmoe_model *model);

/* A layer's MLP, which stays the model's, for <vkmoe/layer_balance.h>. NULL past the last. What the
 * caches hold does not follow a change to its bias. */
VKMOE_API vkmoe_layer *vkmoe_model_get_layer(vkmoe_model *model, uint32_t layer);

/* Ids to append to one sequence, and what is wanted of them. Each result may be NULL. */
typedef struct vkmoe_feed {
    uint32_t sequence;
    const int32_t *ids;
    uint32_t count; /* at least 1 */
    vkmoe_sampling sampling;
    int32_t *next_id;         /* sampled after the last id, and not appended. May point at `ids` */
    float *logits;            /* [logit_rows, vocabulary], after each of the last ids */
    uint32_t logit_rows;      /* up to `count`. 0 means 1 */
    float *log_probabilities; /* count - 1: of each id but the first, given all before it */
    /* For each layer NULL, or [count, hidden] for the normed tokens that its MLP takes. */
    float *const *mlp_inputs;
    const vkmoe_extension *next;
} vkmoe_feed;

/* Runs feeds of different sequences, which share their steps, and waits. After a failure every
 * sequence is as it was before. Logits that are not finite are a failure where an id or a
 * probability is asked of them. */
VKMOE_API vkmoe_status vkmoe_model_feed(vkmoe_model *model, const vkmoe_feed *feeds,
                                        uint32_t feed_count, vkmoe_error *error);

/* The ids that a sequence holds, until it next changes. One that does not exist has none. */
VKMOE_API const int32_t *vkmoe_model_get_ids(const vkmoe_model *model, uint32_t sequence,
                                             uint32_t *count);

/* Cuts a sequence back to the start that it has in common with these ids, and returns how many that
 * is. With no ids, it empties the sequence. */
VKMOE_API uint32_t vkmoe_model_keep_prefix(vkmoe_model *model, uint32_t sequence,
                                           const int32_t *ids, uint32_t count);

/* Sets the routing of every layer that has several experts, and empties all sequences. `switches`
 * may be NULL. After a failure the model is as it was. */
VKMOE_API vkmoe_status vkmoe_model_switch(vkmoe_model *model, const vkmoe_switches *switches,
                                          bool no_shared, vkmoe_error *error);

/* As vkmoe_fit_estimate, for a model. Its caches and its steps' ranges come off the rooms first. */
VKMOE_API vkmoe_status vkmoe_model_fit_estimate(const vkmoe_architecture *architecture,
                                                const vkmoe_model_capacity *capacity,
                                                const vkmoe_memory_params *budget,
                                                const vkmoe_room *rooms, uint32_t members,
                                                vkmoe_fit *fits, vkmoe_error *error);

#endif

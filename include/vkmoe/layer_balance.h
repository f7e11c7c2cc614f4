/* Routing experiments on a loaded layer and host arrays: <vkmoe/balance.h> on its device, files for
 * its selection bias, and the ablations of the DeepSeekMoE paper. */
#ifndef VKMOE_LAYER_BALANCE_H
#define VKMOE_LAYER_BALANCE_H

#include <vkmoe/balance.h>
#include <vkmoe/runtime.h>
#include <vkmoe/switches.h>

/* Pipelines and working memory for one layer's balance. Use it on that layer's thread. */
typedef struct vkmoe_balancer vkmoe_balancer;

/* `params` may be NULL. Its defaults follow each batch's switches. */
VKMOE_API vkmoe_status vkmoe_balancer_create(vkmoe_layer *layer, const vkmoe_balance_params *params,
                                             vkmoe_balancer **balancer, vkmoe_error *error);

/* Accepts NULL. Destroy it before its layer. */
VKMOE_API void vkmoe_balancer_destroy(vkmoe_balancer *balancer);

/* What to do besides a forward. Zero leaves each part out. */
typedef struct vkmoe_balancing {
    vkmoe_sequences sequences;
    vkmoe_capacity capacity;
    float rate;             /* of one update of the bias, after the batch */
    vkmoe_balance *balance; /* gets the statistics, from before any pair is dropped */
    vkmoe_drops *drops;
    const vkmoe_extension *next;
} vkmoe_balancing;

/* As vkmoe_layer_run, with statistics. The routing cannot be given; with VKMOE_FORWARD_ROUTE_ONLY
 * expert_ids and expert_weights may be NULL. Device memory is bounded, but for 4 bytes a sequence
 * and, under a capacity, 8 bytes a pair. */
VKMOE_API vkmoe_status vkmoe_balancer_run(vkmoe_balancer *balancer, const vkmoe_batch *batch,
                                          const vkmoe_balancing *balancing, vkmoe_error *error);

typedef struct vkmoe_control {
    uint32_t steps;
    float rate; /* 0: VKMOE_BIAS_RATE */
    /* Step n takes run (first_step + n) of this many tokens, going round the batch's whole runs.
     * 0: each takes the whole batch. */
    uint32_t step_tokens, first_step;
    float *max_violations; /* gets each step's, from before its update. May be NULL */
    const vkmoe_extension *next;
} vkmoe_control;

/* Runs V3's controller: each step routes tokens, and updates the layer's bias from their loads. Of
 * the batch it uses the input, token_ids and `next`. */
VKMOE_API vkmoe_status vkmoe_balancer_control(vkmoe_balancer *balancer, const vkmoe_batch *batch,
                                              const vkmoe_control *control, vkmoe_error *error);

/* The selection bias, as `experts` floats, which must be finite. These two, and any update, refuse
 * a layer that has none: load it through vkmoe_weights_with_bias. */
VKMOE_API vkmoe_status vkmoe_layer_get_bias(vkmoe_layer *layer, float *bias, vkmoe_error *error);
VKMOE_API vkmoe_status vkmoe_layer_set_bias(vkmoe_layer *layer, const float *bias,
                                            vkmoe_error *error);

/* A safetensors file whose one tensor is `selection_bias`. It appears whole or not at all. */
VKMOE_API vkmoe_status vkmoe_bias_write(const char *path, uint32_t experts, const float *bias,
                                        vkmoe_error *error);

/* Reads such a file, or a .npy, in F32, F16, BF16 or F64. */
VKMOE_API vkmoe_status vkmoe_bias_read(const char *path, uint32_t experts, float *bias,
                                       vkmoe_error *error);

/* Each with what its value means. */
typedef enum vkmoe_sweep {
    VKMOE_SWEEP_MASK,      /* a token passes over this many of its best experts */
    VKMOE_SWEEP_NO_SHARED, /* no shared expert, and this many more routed ones */
    VKMOE_SWEEP_TOP_K,     /* top_k */
    VKMOE_SWEEP_DEVICES,   /* a token reaches at most this many devices */
    VKMOE_SWEEP_COUNT
} vkmoe_sweep;

/* "mask", "no-shared", "top-k" and "devices". NULL for a value that is no sweep. */
VKMOE_API const char *vkmoe_sweep_name(vkmoe_sweep sweep);

/* One forward with switches, against the layer as it is. All zero, it is that layer. */
typedef struct vkmoe_ablation {
    vkmoe_switches switches; /* whose head is ignored */
    bool no_shared;

    /* Results. Tokens whose own output is not finite are left out. */
    double change;         /* the L2 norm of the output's change, over that of the output */
    double worst_change;   /* the same for the token where it is largest */
    double experts_kept;   /* the share of the layer's own pairs that are still chosen */
    double seconds;        /* the median of vkmoe_chain_time; 0 without samples */
    uint32_t timed_tokens; /* the batch's first, up to 8192 */
} vkmoe_ablation;

/* One row of a sweep, or why it does not suit the layer. Only VKMOE_SWEEP_DEVICES uses `devices`;
 * 0 means the layer's groups, or else the most up to 8 that divide its experts. */
VKMOE_API vkmoe_status vkmoe_ablation_make(const vkmoe_description *description, vkmoe_sweep sweep,
                                           uint32_t value, uint32_t devices,
                                           vkmoe_ablation *ablation, vkmoe_error *error);

#define VKMOE_MAX_SWEEP_VALUES 32U

/* The values that are worth trying, into an array of VKMOE_MAX_SWEEP_VALUES. Fails as unsupported,
 * and says why, where the sweep does not apply to the layer. */
VKMOE_API vkmoe_status vkmoe_sweep_suggest(const vkmoe_description *description, vkmoe_sweep sweep,
                                           uint32_t devices, uint32_t *values, uint32_t *count,
                                           vkmoe_error *error);

typedef struct vkmoe_ablate_params {
    uint32_t samples; /* of each row's time, each after a run that warms up. 0: no timing */
    void (*progress)(void *user, uint64_t done_runs, uint64_t total_runs); /* may be NULL */
    void *user;
    const vkmoe_extension *next;
} vkmoe_ablate_params;

/* Fills in the results of `count` rows, in bounded memory. Of the batch it uses the input,
 * token_ids and VKMOE_FORWARD_RESIDUAL; its `next` must be NULL. `params` may be NULL. */
VKMOE_API vkmoe_status vkmoe_layer_ablate(vkmoe_layer *layer, const vkmoe_batch *batch,
                                          const vkmoe_ablate_params *params,
                                          vkmoe_ablation *ablations, uint32_t count,
                                          vkmoe_error *error);

/* Unstable from here on: only the program needs these, and any release may change them. */

/* The sequences of the file from which vkmoe_tokens_read took `tokens`: its integer tensor
 * `sequence_lengths`, or else the rows of an input of [..., length, hidden], or else a count of 0.
 */
VKMOE_API vkmoe_status vkmoe_sequences_read(const char *path, uint32_t tokens,
                                            vkmoe_sequences *sequences, vkmoe_error *error);

VKMOE_API void vkmoe_sequences_free(vkmoe_sequences *sequences);

#endif

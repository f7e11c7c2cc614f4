/* What each model family calls its tensors, and which rules it implies without stating them. */
#pragma once

#include <vkmoe/architecture.h>

/* The tensors of an MLP: `gate` and `up`, or else `gate_up` with both. */
typedef struct vkmoe_mlp_names {
    const char *gate, *up, *gate_up, *down;
    bool stacked; /* a tensor holds all experts. Otherwise '#' stands for an expert's index */
} vkmoe_mlp_names;

/* One way to name a layer's tensors. Each name follows `block`. */
typedef struct vkmoe_layout {
    const char *block;    /* '#' stands for the layer's index */
    const char *owned[2]; /* a tensor that starts so belongs to the MoE block */
    const char *foreign;  /* except for this one */
    const char *router, *router_bias, *selection_bias, *hash_table, *shared_gate;
    const char *image_bias;    /* selects for an image's tokens in V4's family. Text ignores it */
    vkmoe_mlp_names routed[3]; /* alternatives */
    vkmoe_mlp_names shared;
    bool interleaved; /* gate_up alternates its rows, and plain floats are stored transposed */
    bool measured;    /* the tensors, not the keys, give the widths and the selection bias */
} vkmoe_layout;

/* The names of a whole model's tensors outside its MoE blocks. */
typedef struct vkmoe_whole_names {
    const char *embedding, *final_norm, *head, *rope_divisors;
    vkmoe_layout dense; /* a dense MLP, as one expert with no router. The rest follow its `block` */
    const char *attention_norm, *mlp_norm, *post_norm, *sinks;
    /* For grouped attention, and for latent. A query with no low-rank step has the grouped name. */
    struct {
        const char *projections[VKMOE_PROJECTION_COUNT], *query_norm, *key_norm;
    } kinds[2];
    const char *expansions; /* each head's rows for its key, and then for its value */
} vkmoe_whole_names;

extern const vkmoe_whole_names vkmoe_folder_names, vkmoe_gguf_names;

typedef enum vkmoe_norm_rule {
    VKMOE_NORM_IF_KEY, /* off unless the key, or its default, says so */
    VKMOE_NORM_ALWAYS,
    VKMOE_NORM_NEVER,
} vkmoe_norm_rule;

typedef enum vkmoe_family_traits {
    VKMOE_FAMILY_ROUTING_KEYS = 1,   /* keys may set the scoring and the scale */
    VKMOE_FAMILY_GROUPS = 2,         /* keys may set a group limit */
    VKMOE_FAMILY_LOST_GROUPS = 4,    /* and files exist that lack them despite having one */
    VKMOE_FAMILY_SELECTION_BIAS = 8, /* has one unless a key says otherwise */
    VKMOE_FAMILY_SHARED = 16,        /* may have shared experts */
    VKMOE_FAMILY_SHARED_GATE = 32,   /* has one shared expert, behind a gate */
    VKMOE_FAMILY_HASH = 64,          /* may have hash layers */
    VKMOE_FAMILY_CLAMP_KEYS = 128,   /* keys may set the clamp */
    VKMOE_FAMILY_GPT_OSS = 256,      /* biases on router and experts, and may be MXFP4 */
    VKMOE_FAMILY_PLAIN_WIDTH = 512,  /* intermediate_size is an expert's width */
    VKMOE_FAMILY_DENSE = 1024,       /* has no experts. In a GGUF, it may have none */
} vkmoe_family_traits;

/* What a key means where config.json lacks it, or VKMOE_NO_DEFAULT. */
typedef struct vkmoe_defaults {
    double layers, hidden, width, experts, top_k;
    double shared; /* a width behind a gate, and otherwise a count */
    double dense, groups, groups_kept, scale, normalize, hashed, vocabulary, clamp;
} vkmoe_defaults;

#define VKMOE_NO_DEFAULT (-1)

typedef enum vkmoe_whole_traits {
    VKMOE_WHOLE_GROUPED = 1,
    VKMOE_WHOLE_LATENT = 2, /* with neither, the attention is sparse, and is refused */
    VKMOE_WHOLE_EITHER = VKMOE_WHOLE_GROUPED | VKMOE_WHOLE_LATENT,
    VKMOE_WHOLE_HALVES = 4,          /* as in vkmoe_rope, where no key says */
    VKMOE_WHOLE_NORM_EACH = 8,       /* has this vkmoe_head_norm */
    VKMOE_WHOLE_NORM_ALL = 16,       /* likewise */
    VKMOE_WHOLE_GLM = 32,            /* may norm each head, turns a part, and has no output bias */
    VKMOE_WHOLE_QWEN2 = 64,          /* has keys of its own for the biases and the windows */
    VKMOE_WHOLE_WINDOW_IF_KEY = 128, /* ignores sliding_window without use_sliding_window */
    VKMOE_WHOLE_GPT_OSS = 256,       /* sinks, biases, YaRN, and a window in every other layer */
    VKMOE_WHOLE_MULTIPLIERS = 512,   /* keys scale the embedding, scores, branches and logits */
    VKMOE_WHOLE_POST_NORM = 1024,    /* the MLP's norm has the name `post_norm` */
} vkmoe_whole_traits;

/* As vkmoe_defaults, for the keys that only a whole model needs. 0: none. */
typedef struct vkmoe_whole_defaults {
    uint32_t vocabulary, dense_width, context, heads, kv_heads;
    uint32_t head_size; /* in latent attention, of the part of a key that does not turn */
    uint32_t value_size, query_rank, window;
    double epsilon, base;
} vkmoe_whole_defaults;

typedef struct vkmoe_family {
    const char *name;
    const vkmoe_layout *layouts[2]; /* as released, and as transformers may save it again */
    vkmoe_scoring scoring;          /* where no key says */
    vkmoe_norm_rule norm;
    float clamp; /* where no key says */
    unsigned traits;
    const vkmoe_defaults *defaults; /* may be NULL */
    vkmoe_activation activation;
    unsigned whole_traits;
    const vkmoe_whole_defaults *whole_defaults; /* NULL for a GGUF, and for sparse attention */
} vkmoe_family;

typedef enum vkmoe_naming { VKMOE_BY_MODEL_TYPE, VKMOE_BY_ARCHITECTURE } vkmoe_naming;

/* `has_experts` tells a dense model from an unknown one, for the message. */
vkmoe_status vkmoe_family_find(vkmoe_naming naming, const char *name, bool has_experts,
                               const vkmoe_family **family, vkmoe_error *error);

/* The rules that hold before any key is read. */
vkmoe_description vkmoe_family_describe(const vkmoe_family *family);

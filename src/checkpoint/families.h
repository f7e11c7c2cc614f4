/* What each model family calls its tensors, and which rules it implies without stating them. */
#pragma once

#include <vkmoe/model.h>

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
} vkmoe_family_traits;

/* What a key means where config.json lacks it, or VKMOE_NO_DEFAULT. */
typedef struct vkmoe_defaults {
    double layers, hidden, width, experts, top_k;
    double shared; /* a width behind a gate, and otherwise a count */
    double dense, groups, groups_kept, scale, normalize, hashed, vocabulary, clamp;
} vkmoe_defaults;

#define VKMOE_NO_DEFAULT (-1)

typedef struct vkmoe_family {
    const char *name;
    const vkmoe_layout *layouts[2]; /* as released, and as transformers may save it again */
    vkmoe_scoring scoring;          /* where no key says */
    vkmoe_norm_rule norm;
    float clamp; /* where no key says */
    unsigned traits;
    const vkmoe_defaults *defaults; /* may be NULL */
    vkmoe_activation activation;
} vkmoe_family;

typedef enum vkmoe_naming { VKMOE_BY_MODEL_TYPE, VKMOE_BY_ARCHITECTURE } vkmoe_naming;

/* `has_experts` tells a dense model from an unknown one, for the message. */
vkmoe_status vkmoe_family_find(vkmoe_naming naming, const char *name, bool has_experts,
                               const vkmoe_family **family, vkmoe_error *error);

/* The rules that hold before any key is read. */
vkmoe_description vkmoe_family_describe(const vkmoe_family *family);

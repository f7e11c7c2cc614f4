/* Which kernels a device gets, and how much of its memory a layer takes. */
#ifndef VKMOE_KERNELS_H
#define VKMOE_KERNELS_H

#include <vkmoe/switches.h>
#include <vkmoe/tuning.h>

/* What a device may offer beyond Vulkan 1.2. Each can be hidden from kernel choice. */
typedef enum vkmoe_feature {
    VKMOE_FEATURE_MATRIX = 1,
    VKMOE_FEATURE_INT8_DOT = 2, /* used by no kernel at the default precision */
    VKMOE_FEATURE_FLOAT16 = 4,
    VKMOE_FEATURE_SUBGROUPS = 8,
} vkmoe_feature;

/* Chain it to vkmoe_context_params or vkmoe_device_params. */
typedef struct vkmoe_precision_params {
    vkmoe_extension head; /* VKMOE_EXTENSION_PRECISION */
    vkmoe_precision precision;
} vkmoe_precision_params;

/* Strings are static. */
typedef struct vkmoe_kernel_report {
    const char *few_tokens; /* "matvec-int8", "matvec-f16" or "matvec-f32" */
    /* "matrix-int8", "matrix-registers", "matrix-shared", "tiles-int8", "tiles-dot", "tiles-f16" or
     * "tiles-f32". Small layers take "matrix-fused" or "tiles-f32", and only quantised weights take
     * "tiles-f16" or int8. */
    const char *many_tokens;
    uint32_t subgroup_size;                /* 0 where subgroup operations are not used */
    uint32_t matrix_m, matrix_n, matrix_k; /* 0 without matrix kernels */
    /* Why a faster path is not taken, as a phrase; NULL where nothing is lacking. */
    const char *why_no_matrix, *why_no_registers, *why_no_float16, *why_no_subgroups;
} vkmoe_kernel_report;

/* The passes of a forward, in order. A kernel path may do one's work in another, and leave it
 * empty. */
typedef enum vkmoe_pass {
    VKMOE_PASS_SCORE = 0, /* the router's product */
    VKMOE_PASS_SELECT,    /* each token's experts and weights */
    VKMOE_PASS_BUCKET,    /* sorting the tokens by expert */
    VKMOE_PASS_UP,        /* gate, up and the activation */
    VKMOE_PASS_DOWN,
    VKMOE_PASS_COMBINE, /* the weighted sum and the residual */
    VKMOE_PASS_COUNT
} vkmoe_pass;

/* "score", "select" and so on, as the debug labels have them. NULL for a value that is no pass. */
VKMOE_API const char *vkmoe_pass_name(vkmoe_pass pass);

/* Bytes of device memory for each part of a layer's weights; the same on every device. */
typedef struct vkmoe_sizes {
    uint64_t router_bytes; /* with its biases and the hash table */
    uint64_t table_bytes;  /* one address for each expert */
    uint64_t expert_bytes; /* for one routed expert */
    uint64_t shared_bytes; /* 0 without a shared expert */
    uint64_t total_bytes;  /* all of these, with every routed expert */
} vkmoe_sizes;

/* The description must be valid. */
VKMOE_API vkmoe_sizes vkmoe_description_get_sizes(const vkmoe_description *description);

#endif

/* The choices among kernels that depend on the device, and that `vkmoe tune` measures. Every choice
 * keeps the promised error, but may change a result's bits. */
#ifndef VKMOE_TUNING_H
#define VKMOE_TUNING_H

#include <vkmoe/model.h>

typedef enum vkmoe_knob {
    VKMOE_KNOB_UP_THREADS = 0, /* in a workgroup of the mat-vec's gate and up */
    VKMOE_KNOB_DOWN_THREADS,   /* and at most in one of its down */
    VKMOE_KNOB_SELECT_APART,   /* from this many tokens, its selection is a step of its own */
    VKMOE_KNOB_TILING,         /* the path for many tokens: a vkmoe_tiling */
    VKMOE_KNOB_TILE_TOKENS,    /* the most in a tile */
    VKMOE_KNOB_TILE_STRIPS,    /* a matrix tile's subgroups across its rows */
    VKMOE_KNOB_STAGE_COLUMNS,  /* that a tile holds in shared memory at once */
    VKMOE_KNOB_FEW_TOKENS,     /* up to here, the mat-vec */
    VKMOE_KNOB_COUNT
} vkmoe_knob;

typedef enum vkmoe_tiling {
    VKMOE_TILES_F32 = 1,
    VKMOE_TILES_F16,
    VKMOE_TILES_INT8,
    VKMOE_TILES_SHARED,
    VKMOE_TILES_REGISTERS,
    VKMOE_TILES_FUSED,
    VKMOE_TILES_DOT,
    VKMOE_TILES_MATRIX_INT8,
    VKMOE_TILES_END /* one past the last */
} vkmoe_tiling;

#define VKMOE_MAX_KNOBS 16U
#define VKMOE_MAX_KNOB_VALUES 15U

typedef struct vkmoe_knob_info {
    const char *name; /* as in a tuning file */
    uint32_t value_count, values[VKMOE_MAX_KNOB_VALUES];
} vkmoe_knob_info;

/* NULL for a value that is no knob. */
VKMOE_API const vkmoe_knob_info *vkmoe_knob_describe(vkmoe_knob knob);

/* Chain it to a vkmoe_batch, or to vkmoe_plan_params, in place of what a tuning file says. */
typedef struct vkmoe_tuning {
    vkmoe_extension head; /* VKMOE_EXTENSION_TUNING */
    /* One of each knob's values, or 0 for its default. A value that the device or the layer cannot
     * take gives way to one that it can. */
    uint32_t knobs[VKMOE_MAX_KNOBS];
} vkmoe_tuning;

#define VKMOE_MAX_TUNING_LAYERS 1024U
#define VKMOE_MAX_TUNING_BYTES (1U << 20)

#endif

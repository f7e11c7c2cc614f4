/* What kernel choice is asked for, and its result: a kernel for each job. */
#pragma once

#include "gpu/kernel.h"
#include "gpu/offsets.h"

enum { VKMOE_UP, VKMOE_DOWN, VKMOE_PRODUCTS };

/* What a plan needs a kernel for. Some jobs are the first of a run. */
enum {
    VKMOE_JOB_SHARED_GATE,
    /* A few tokens. Up has a job for each bank. */
    VKMOE_JOB_SCORE_FEW,
    VKMOE_JOB_SELECT_FEW,
    VKMOE_JOB_NARROW_BLOCKS,
    VKMOE_JOB_DOWN_FEW,
    VKMOE_JOB_UP_FEW,
    /* Many tokens. The router has two sizes of tile, and the experts have a job for each
     * vkmoe_tile_job. */
    VKMOE_JOB_SCORE_SOME = VKMOE_JOB_UP_FEW + VKMOE_BANKS,
    VKMOE_JOB_SCORE_MANY,
    VKMOE_JOB_SELECT_MANY,
    VKMOE_JOB_CLEAR,
    VKMOE_JOB_BUCKET,
    VKMOE_JOB_NARROW_TOKENS,
    VKMOE_JOB_NARROW_HIDDEN,
    VKMOE_JOB_COMBINE,
    VKMOE_JOB_TILES,
    /* One for each format. */
    VKMOE_JOB_PACK = VKMOE_JOB_TILES + VKMOE_BANKS * VKMOE_PRODUCTS * VKMOE_TILE_CLASSES,
    VKMOE_JOB_COUNT = VKMOE_JOB_PACK + VKMOE_FORMAT_COUNT
};

static inline uint32_t vkmoe_tile_job(uint32_t bank, uint32_t product, uint32_t size_class) {
    return VKMOE_JOB_TILES + (bank * VKMOE_PRODUCTS + product) * VKMOE_TILE_CLASSES + size_class;
}

/* The host's tokens. Strides count values. */
typedef struct vkmoe_token_layout {
    bool float16;
    uint32_t input_stride, output_stride;
} vkmoe_token_layout;

/* What a plan is asked for, besides its layer. */
typedef struct vkmoe_wishes {
    vkmoe_token_layout tokens;
    uint32_t masked;
    uint32_t knobs[VKMOE_KNOB_COUNT];
} vkmoe_wishes;

typedef struct vkmoe_choice {
    vkmoe_arithmetic few_arithmetic;
    bool few_norms; /* the mat-vec's first pass can norm the tokens as it reads them */
    vkmoe_tiling tiling;
    uint32_t few_tokens;       /* up to here, the mat-vec */
    uint32_t selecting_tokens; /* up to here, its up kernel selects the experts too */
    uint32_t chunk_tokens;     /* the most that one round of the passes can take */
    uint32_t classes;          /* of tiles, each of twice the tokens of the one before */
    uint32_t step_columns;     /* to which narrowed rows are padded; 0 where none are narrowed */
    uint32_t run_columns;      /* that share a scale where the tiles narrow what they write, or 0 */
    uint32_t knobs[VKMOE_KNOB_COUNT]; /* as they came out; 0 where one has no part */
    vkmoe_kernel kernels[VKMOE_JOB_COUNT];
} vkmoe_choice;

uint32_t vkmoe_class_tokens(const vkmoe_choice *choice, uint32_t size_class);

/* The smallest class of tile that holds `tokens`, or the largest that there is. */
uint32_t vkmoe_choose_class(const vkmoe_choice *choice, uint32_t tokens);

/* The most tiles of any one class that a chunk can need. */
uint32_t vkmoe_most_tiles(const vkmoe_choice *choice, const vkmoe_description *description,
                          uint32_t tokens);

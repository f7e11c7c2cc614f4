/* What the files that choose kernels share. */
#pragma once

#include "gpu/capabilities.h"
#include "gpu/jobs.h"

#define VKMOE_SMALL_THREADS 128U /* which every device has */
#define VKMOE_SMALLEST_TILE 16U
#define VKMOE_LARGEST_TILE (VKMOE_SMALLEST_TILE << (VKMOE_TILE_CLASSES - 1))
#define VKMOE_STRIP_ROWS 16U

typedef struct vkmoe_choosing {
    const vkmoe_capabilities *device;
    const vkmoe_description *layer;
    const vkmoe_wishes *wishes;
    uint32_t banks;
    uint32_t traits;           /* those that any expert's format has; see <vkmoe/tables.h> */
    uint32_t code_bits;        /* the most of those formats' */
    uint32_t top_bit;          /* the least of those formats' */
    bool small, float16, int8; /* the last two where both device and layer allow */
    vkmoe_choice *choice;
} vkmoe_choosing;

/* Gives the job this kernel, whose constants can then be set. */
static inline vkmoe_constants *vkmoe_assign(const vkmoe_choosing *in, uint32_t job,
                                            vkmoe_kernel kernel) {
    in->choice->kernels[job] = kernel;
    return &in->choice->kernels[job].constants;
}

static inline uint32_t vkmoe_knob_or(const vkmoe_choosing *in, vkmoe_knob knob, uint32_t usual) {
    return in->wishes->knobs[knob] ? in->wishes->knobs[knob] : usual;
}

/* The least of `least`, twice that and so on which reaches `wanted`, within `most`. */
uint32_t vkmoe_doubled(uint32_t least, uint32_t wanted, uint32_t most);

/* How many experts a member of a team has registers for. Twice as many still fit where nothing else
 * needs them, or where groups do not fill the team. */
uint32_t vkmoe_member_experts(const vkmoe_capabilities *device);

/* One whose workgroup is a team, with the registers for a token's experts. */
vkmoe_kernel vkmoe_team_kernel(const vkmoe_capabilities *device, vkmoe_shader shader,
                               uint32_t experts);

void vkmoe_set_routing(const vkmoe_choosing *in, uint32_t splits, vkmoe_constants *c);

/* The weights that the kernel multiplies. That of a router also reads tokens. */
void vkmoe_set_router(const vkmoe_choosing *in, uint32_t splits, vkmoe_constants *c);
void vkmoe_set_product(const vkmoe_choosing *in, uint32_t bank, uint32_t product,
                       vkmoe_constants *c);

/* The same for a tile, with the rows that it reads and writes. */
void vkmoe_set_tile_product(const vkmoe_choosing *in, uint32_t bank, uint32_t product,
                            vkmoe_constants *c);

/* What the kernel reads or writes. */
void vkmoe_set_reads_tokens(const vkmoe_choosing *in, vkmoe_constants *c);
void vkmoe_set_writes_output(const vkmoe_choosing *in, vkmoe_constants *c);

/* One that narrows rows to blocks, of which `scale_blocks` share a scale. */
vkmoe_kernel vkmoe_block_narrowing(const vkmoe_choosing *in, vkmoe_arithmetic arithmetic,
                                   uint32_t scale_blocks);

/* All that kernel choice may know of a device. */
#pragma once

#include <vkmoe/core.h>

/* A way of holding operand B that suits the register kernel: each lane has elements of one row. */
typedef struct vkmoe_lane_map {
    uint32_t row_lanes; /* lanes that share a row, each with a piece of its own. 0: does not suit */
    uint32_t row_shift, piece_shift; /* which bits of a lane's index give its row and its piece */
    uint32_t k_order[2];             /* see operand_order.glsl */
} vkmoe_lane_map;

typedef struct vkmoe_matrix_units {
    uint32_t m, n, k;  /* 0: none */
    uint32_t lanes;    /* that hold one matrix */
    uint32_t byte_k;   /* of matrices of bytes with the same m and n, at the fast precision; or 0 */
    bool scales_bytes; /* those got a known product right */
    vkmoe_lane_map map;
} vkmoe_matrix_units;

typedef struct vkmoe_capabilities {
    uint32_t shared_bytes, max_threads, max_workgroups;
    uint32_t subgroup_size; /* of every pipeline that uses them. 0: no subgroup operations */
    bool pins_subgroups;    /* else the device has no other size */
    /* Kernels must be small: an Intel lane has 128 registers where others have 256, and for a
     * software driver each matrix product is hundreds of instructions to compile. */
    bool lean, software;
    bool doubles_sums; /* a lean device's compiler may keep every sum twice */
    bool cuts_loops;   /* see loop_limit.h */
    bool by_index;     /* see address_of() in common.glsl */
    bool float16;
    bool packs_float16; /* one instruction does a pair */
    /* The device offers dot products of f16 pairs, and they got a known product right. */
    bool offers_pair_dots, pair_dots;
    bool prefers_byte_matrices;       /* to those of f16, where the precision allows them */
    bool float16_subnormals_declared; /* a shader may ask for them to be kept */
    bool int8; /* the device has fast dot products of bytes, and the precision allows them */
    vkmoe_matrix_units matrix;
    const char *why_no_matrix, *why_no_registers, *why_no_float16, *why_no_subgroups, *why_no_int8;
    uint32_t vendor_id, device_id, driver_id, driver_version; /* which a tuning file is for */
} vkmoe_capabilities;

vkmoe_status vkmoe_capabilities_read(const vkmoe_context_params *params,
                                     vkmoe_capabilities *capabilities, vkmoe_error *error);

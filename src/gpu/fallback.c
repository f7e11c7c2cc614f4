#include "gpu/fallback.h"

#include "util/error.h"

static void drop_matrices(vkmoe_capabilities *device) {
    device->matrix = (vkmoe_matrix_units){0};
    device->offers_pair_dots = device->pair_dots = false;
    device->why_no_matrix = "the driver could not build their kernels";
}

bool vkmoe_fall_back(vkmoe_capabilities *device, const vkmoe_kernel *failed,
                     const vkmoe_error *failure, vkmoe_error *warning) {
    const bool on_matrices = vkmoe_shader_has(failed->shader, VKMOE_TRAIT_matrix) ||
                             failed->shader == VKMOE_SHADER_narrow_rows;
    if (failed->constants.IN_REGISTERS) {
        device->matrix.map = (vkmoe_lane_map){0};
    } else if (failed->arithmetic == VKMOE_IN_INT8) {
        device->matrix.byte_k = 0, device->matrix.scales_bytes = false;
        if (!on_matrices) device->int8 = false;
    } else if (on_matrices) {
        drop_matrices(device);
    } else if (failed->arithmetic == VKMOE_IN_F16) {
        device->float16 = device->packs_float16, device->packs_float16 = false;
    } else if (failed->constants.SUBGROUP_SIZE) {
        drop_matrices(device);
        device->subgroup_size = 0;
    } else {
        return false;
    }
    if (!*warning->message)
        vkmoe_error_write(warning, "%s; slower kernels are used", failure->message);
    return true;
}

#include "gpu/probe.h"

#include "gpu/choice_matrix.h"
#include "gpu/context.h"
#include "gpu/fallback.h"
#include <string.h>

_Static_assert(sizeof(vkmoe_probe_answer) <= VKMOE_PROBE_BYTES,
               "the answer has outgrown its range");

enum { LANE_BITS = 6, MOST_ROW_LANES = 4 };

void vkmoe_probes_create(vkmoe_context *context) {
    vkmoe_capabilities *device = &context->capabilities;
    for (vkmoe_arithmetic in = VKMOE_IN_F16; in < VKMOE_ARITHMETICS; in++) {
        const bool offered[] = {false, device->matrix.m, device->matrix.byte_k,
                                device->offers_pair_dots};
        if (!offered[in]) continue;
        const vkmoe_kernel probe = vkmoe_matrix_kernel(device, VKMOE_SHADER_probe, in, 1);
        vkmoe_error failure;
        if (vkmoe_pipeline_create(context, &probe, &context->probes[in], &failure) != VKMOE_OK)
            vkmoe_fall_back(device, &probe, &failure, &context->warning);
    }
}

void vkmoe_probes_destroy(vkmoe_context *context) {
    for (size_t i = 0; i < VKMOE_COUNT(context->probes); i++) {
        context->vk.DestroyPipeline(context->device, context->probes[i], context->allocator);
        context->probes[i] = VK_NULL_HANDLE;
    }
}

vkmoe_status vkmoe_probe_record(const vkmoe_context *context, VkCommandBuffer commands,
                                vkmoe_range answer, vkmoe_error *error) {
    vkmoe_probe_push push;
    VKMOE_TRY(
        vkmoe_range_address(context, "answer", answer, VKMOE_PROBE_BYTES, &push.answer, error));
    for (size_t i = 0; i < VKMOE_COUNT(context->probes); i++) {
        if (!context->probes[i]) continue;
        vkmoe_record_bind(context, commands, context->probes[i], &push, sizeof push);
        context->vk.CmdDispatch(commands, 1, 1, 1);
    }
    return VKMOE_OK;
}

/* Checks one guess at the shifts against every element, and fills in the k order. */
static bool try_shifts(const vkmoe_matrix_units *units, const vkmoe_probe_answer *answer,
                       vkmoe_lane_map *map) {
    uint32_t owners[VKMOE_PROBE_HELD], k_of_owner[VKMOE_PROBE_HELD];
    memset(owners, 0xff, sizeof owners);
    memset(k_of_owner, 0xff, sizeof k_of_owner);
    for (uint32_t lane = 0; lane < units->lanes; lane++) {
        const uint32_t row = (lane >> map->row_shift) % units->n;
        const uint32_t piece = (lane >> map->piece_shift) % map->row_lanes;
        for (uint32_t i = 0; i < answer->held_count; i++) {
            const uint32_t index = answer->held[lane * VKMOE_PROBE_HELD + i];
            const uint32_t k = index % units->k, owner = piece * answer->held_count + i;
            if (index / units->k != row ||
                (k_of_owner[owner] != VKMOE_NONE && k_of_owner[owner] != k))
                return false;
            owners[k] = owner, k_of_owner[owner] = k;
        }
    }
    for (uint32_t k = 0; k < units->k; k++) {
        const bool paired = k % 2 ? owners[k] == owners[k - 1] + 1 : owners[k] % 2 == 0;
        if (!paired) return false;
        map->k_order[owners[k] / 8] |= k << owners[k] % 8 * 4;
    }
    return true;
}

vkmoe_lane_map vkmoe_lane_map_fit(const vkmoe_matrix_units *units,
                                  const vkmoe_probe_answer *answer) {
    const uint32_t held = answer->held_count;
    if (held && units->k % held == 0 && units->k / held <= MOST_ROW_LANES)
        for (uint32_t shifts = 0; shifts < LANE_BITS * LANE_BITS; shifts++) {
            vkmoe_lane_map map = {units->k / held, shifts / LANE_BITS, shifts % LANE_BITS, {0, 0}};
            if (try_shifts(units, answer, &map)) return map;
        }
    return (vkmoe_lane_map){0};
}

static bool is_near(double sum, double exact) { return sum - exact > -0.5 && sum - exact < 0.5; }

/* The product is exact in f32, but not every unit adds exactly. */
static bool is_product(const vkmoe_capabilities *device, vkmoe_arithmetic in, const float *sums) {
    const vkmoe_constants c = vkmoe_matrix_kernel(device, VKMOE_SHADER_probe, in, 1).constants;
    for (uint32_t i = 0; i < c.MATRIX_M * c.MATRIX_N; i++) {
        uint32_t exact = 0;
        for (uint32_t k = 0; k < c.MATRIX_K; k++)
            exact += VKMOE_PROBE_A(i / c.MATRIX_N * c.MATRIX_K + k) *
                     VKMOE_PROBE_B(i % c.MATRIX_N * c.MATRIX_K + k);
        if (!is_near(sums[i] * 0x1p24, exact)) return false;
    }
    return true;
}

static bool is_scaled_product(const vkmoe_matrix_units *units, const float *sums) {
    for (uint32_t i = 0; i < units->m * units->n; i++) {
        const uint32_t token = i / units->n, row = i % units->n;
        double exact = 1; /* the offset times the sum, over the two scales */
        for (uint32_t k = 0; k < VKMOE_PIECE; k++)
            exact += (int8_t)VKMOE_PROBE_BYTE(token * VKMOE_PIECE + k, 0U) *
                     (int8_t)VKMOE_PROBE_BYTE(row * VKMOE_PIECE + k, 1U);
        if (!is_near(sums[i], exact * VKMOE_PROBE_SCALE(token, 0U) * VKMOE_PROBE_SCALE(row, 1U)))
            return false;
    }
    return true;
}

void vkmoe_probe_accept(vkmoe_context *context, const void *answer) {
    vkmoe_capabilities *device = &context->capabilities;
    vkmoe_matrix_units *units = &device->matrix;
    if (!units->m && !device->offers_pair_dots) return;
    vkmoe_probe_answer found;
    memcpy(&found, answer, sizeof found);
    if (!units->m) {
        device->pair_dots = is_product(device, VKMOE_IN_PAIR_DOTS, found.loaded);
        return;
    }
    units->scales_bytes = units->byte_k && is_scaled_product(units, found.scaled);
    units->map = (vkmoe_lane_map){0};
    if (!is_product(device, VKMOE_IN_F16, found.loaded)) {
        *units = (vkmoe_matrix_units){0};
        device->why_no_matrix = "the matrix units got a known product wrong";
    } else if (device->lean) {
        device->why_no_registers = "that kernel is too large for this device";
    } else if (!is_product(device, VKMOE_IN_F16, found.assigned)) {
        device->why_no_registers = "a known product came out wrong from registers";
    } else {
        units->map = vkmoe_lane_map_fit(units, &found);
        device->why_no_registers =
            units->map.row_lanes ? NULL : "a lane's weights do not come in pairs from one row";
    }
}

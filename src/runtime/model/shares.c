#include "runtime/model/shares.h"

#include "gpu/model_layout.h"
#include <vkmoe/runtime_model.h>

bool vkmoe_need_has_part(const vkmoe_architecture *m, const vkmoe_need *need, uint32_t part) {
    if (need->first_layer == need->end_layer) return false;
    if (part < m->layers) return part >= need->first_layer && part < need->end_layer;
    const bool embeds = !need->first_layer && part <= m->layers + vkmoe_count_runs(m);
    const bool predicts = need->end_layer == m->layers && part >= vkmoe_run_of(m, true, 0).part;
    return part == m->layers || embeds || predicts;
}

static void count_bytes(const vkmoe_architecture *m, const vkmoe_model_sizes *sizes,
                        vkmoe_need *need) {
    const uint32_t layers = need->end_layer - need->first_layer;
    for (uint32_t part = 0; part < sizes->parts; part++)
        if (vkmoe_need_has_part(m, need, part))
            need->fixed_bytes += vkmoe_part_bytes(m, sizes, part);
    if (layers)
        need->working_bytes = layers * sizes->cache_bytes + sizes->state_bytes +
                              sizes->scratch_bytes +
                              (need->end_layer == m->layers ? sizes->logit_bytes : 0);
}

static double layer_bytes(const vkmoe_architecture *m, const vkmoe_model_sizes *sizes,
                          uint32_t layer) {
    return (double)(vkmoe_part_bytes(m, sizes, layer) + sizes->cache_bytes +
                    vkmoe_description_get_sizes(&m->blocks[layer].mlp).total_bytes);
}

static double room_of(const vkmoe_demand *demand) {
    const uint64_t bytes = vkmoe_demand_device_bytes(demand);
    return 1 + (double)(bytes - VKMOE_MIN(bytes, demand->fixed_bytes));
}

/* A layer goes to the member in whose share of all bytes its middle lies. */
void vkmoe_model_divide(const vkmoe_architecture *m, const vkmoe_model_sizes *sizes,
                        const vkmoe_demand *demands, uint32_t members, vkmoe_need *needs) {
    double all_room = 0, all_bytes = 0, room = 0, bytes = 0;
    for (uint32_t i = 0; i < members; i++) all_room += room_of(&demands[i]);
    for (uint32_t layer = 0; layer < m->layers; layer++) all_bytes += layer_bytes(m, sizes, layer);
    for (uint32_t i = 0, layer = 0; i < members; i++) {
        room += room_of(&demands[i]);
        needs[i] = (vkmoe_need){.first_layer = layer};
        for (; layer < m->layers; bytes += layer_bytes(m, sizes, layer++))
            if (i + 1 < members &&
                (bytes + layer_bytes(m, sizes, layer) / 2) / all_bytes > room / all_room)
                break;
        needs[i].end_layer = layer;
        count_bytes(m, sizes, &needs[i]);
    }
}

vkmoe_status vkmoe_model_judge(const vkmoe_architecture *m, const vkmoe_need *needs,
                               vkmoe_demand *demands, uint32_t members, vkmoe_fit *fits,
                               vkmoe_error *error) {
    vkmoe_status status = VKMOE_OK;
    for (uint32_t i = 0; i < members; i++) {
        demands[i].fixed_bytes += needs[i].fixed_bytes;
        demands[i].working_bytes += needs[i].working_bytes;
        for (uint32_t layer = needs[i].first_layer; layer < needs[i].end_layer; layer++)
            if (status == VKMOE_OK)
                status = vkmoe_demands_add(&demands[i], 1, &m->blocks[layer].mlp, error);
    }
    return vkmoe_demands_judge(demands, members, status, fits, error);
}

vkmoe_status vkmoe_model_fit_estimate(const vkmoe_architecture *architecture,
                                      const vkmoe_model_capacity *capacity,
                                      const vkmoe_memory_params *budget, const vkmoe_room *rooms,
                                      uint32_t members, vkmoe_fit *fits, vkmoe_error *error) {
    vkmoe_model_sizes sizes;
    vkmoe_demand demands[VKMOE_MAX_DEVICES];
    vkmoe_need needs[VKMOE_MAX_DEVICES];
    VKMOE_REQUIRE(fits, error);
    VKMOE_TRY(vkmoe_architecture_get_sizes(architecture, capacity, &sizes, error));
    VKMOE_TRY(vkmoe_demands_start(budget, rooms, members, demands, error));
    vkmoe_model_divide(architecture, &sizes, demands, members, needs);
    return vkmoe_model_judge(architecture, needs, demands, members, fits, error);
}

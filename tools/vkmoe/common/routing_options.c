#include "routing_options.h"

static const option_row ROWS[ROUTING_OPTION_COUNT] = {ROUTING_OPTION_ROWS};

const char *capacity_holder_name(uint32_t index) {
    static const char *const NAMES[] = {"expert", "device"};
    return index < VKMOE_COUNT(NAMES) ? NAMES[index] : NULL;
}

static int parse_devices(const options *given, uint32_t id, uint32_t *devices, uint32_t *kept) {
    if (!given->own[id]) return EXIT_OK;
    number_list pair = {0};
    TRY(parse_list(&ROWS[id], given->own[id], 1, VKMOE_MAX_GROUPS, &pair));
    const uint32_t least = id == ROUTING_DEVICE_LIMIT ? 2 : 1;
    if (pair.count < least || pair.count > 2 || pair.items[1] > pair.items[0])
        return MISUSE("--%s: '%s' is not %s with M at most D, such as 8,3", ROWS[id].name,
                      given->own[id], ROWS[id].value);
    *devices = pair.items[0], *kept = pair.items[1];
    return EXIT_OK;
}

static int parse_capacity(const options *given, vkmoe_capacity *capacity) {
    const char *factor = given->own[ROUTING_CAPACITY], *per = given->own[ROUTING_CAPACITY_PER];
    if (!factor) return per ? MISUSE("--capacity-per goes with --capacity") : EXIT_OK;
    uint32_t holder = 0;
    TRY(parse_real(&ROWS[ROUTING_CAPACITY], factor, 1e-6, VKMOE_MAX_EXPERTS, &capacity->factor));
    TRY(parse_choice(&ROWS[ROUTING_CAPACITY_PER], per, &holder));
    capacity->per_device = holder != 0;
    return EXIT_OK;
}

int routing_options_parse(const options *given, routing_options *parsed) {
    const char *const *own = given->own;
    *parsed = (routing_options){.switches.head.type = VKMOE_EXTENSION_SWITCHES,
                                .no_shared = own[ROUTING_NO_SHARED] != NULL,
                                .bias_path = own[ROUTING_BIAS]};
    vkmoe_switches *s = &parsed->switches;
    TRY(parse_count(&ROWS[ROUTING_TOP_K], own[ROUTING_TOP_K], 1, VKMOE_MAX_TOP_K, &s->top_k));
    TRY(parse_count(&ROWS[ROUTING_MASK], own[ROUTING_MASK], 0, VKMOE_MAX_EXPERTS, &s->masked));
    TRY(parse_devices(given, ROUTING_DEVICE_LIMIT, &s->devices, &s->devices_kept));
    parsed->switched = s->top_k || s->masked || s->devices;
    TRY(parse_devices(given, ROUTING_LOGICAL_DEVICES, &parsed->params.devices,
                      &parsed->params.devices_kept));
    return parse_capacity(given, &parsed->capacity);
}

int routing_options_read(routing_options *routing, workload *work) {
    vkmoe_error error;
    TRY(workload_read_layer(work));
    vkmoe_weights *weights = &work->weights;
    if (routing->bias_path) {
        TRY_LIBRARY(vkmoe_bias_read(routing->bias_path, weights->description.experts, routing->bias,
                                    &error));
        TRY_LIBRARY(vkmoe_weights_with_bias(weights, routing->bias, weights, &error));
    }
    TRY_LIBRARY(
        vkmoe_switches_apply(&routing->switches, &weights->description, &work->switched, &error));
    TRY_LIBRARY(vkmoe_balance_params_resolve(&routing->params, &work->switched, &routing->resolved,
                                             &error));
    if (routing->capacity.per_device && routing->resolved.devices == 1 && !routing->params.devices)
        return FAIL("the layer has no groups, so --capacity-per device needs --devices D");
    TRY(workload_read_tokens(work));
    if (routing->switched) work->tokens.batch.next = &routing->switches.head;
    if (routing->no_shared) work->tokens.batch.flags |= VKMOE_FORWARD_NO_SHARED;
    return EXIT_OK;
}

void routing_leave_experts_out(vkmoe_weights *weights) {
    static const vkmoe_expert ABSENT[VKMOE_MAX_EXPERTS];
    weights->experts = ABSENT;
    weights->description.shared = (vkmoe_expert_description){0};
    weights->description.shared_gated = false;
    weights->shared = ABSENT[0];
}

int routing_options_run(const routing_options *routing, workload *work, vkmoe_drops *drops) {
    vkmoe_error error;
    vkmoe_batch *batch = &work->tokens.batch;
    if (routing->capacity.factor == 0) {
        TRY_LIBRARY(vkmoe_layer_run(work->layer, batch, &error));
        return EXIT_OK;
    }
    vkmoe_balancer *balancer;
    TRY_LIBRARY(vkmoe_balancer_create(work->layer, &routing->params, &balancer, &error));
    const vkmoe_balancing asked = {.capacity = routing->capacity, .drops = drops};
    const vkmoe_status status = vkmoe_balancer_run(balancer, batch, &asked, &error);
    vkmoe_balancer_destroy(balancer);
    TRY_LIBRARY(status);
    batch->flags |= VKMOE_FORWARD_GIVEN_ROUTING;
    return EXIT_OK;
}

line drops_line(vkmoe_capacity capacity, const vkmoe_drops *drops, const workload *work) {
    const uint64_t pairs = (uint64_t)work->tokens.batch.tokens * work->switched.top_k;
    return line_of("%u of %llu pairs, at a capacity of %u for each %s", drops->dropped_pairs,
                   (unsigned long long)pairs, drops->capacity,
                   capacity_holder_name(capacity.per_device));
}

json_object *counts_json(const uint32_t *counts, uint32_t count) {
    json_object *array = json_object_new_array();
    for (uint32_t i = 0; i < count; i++) add_child(array, json_object_new_int64(counts[i]));
    return array;
}

json_object *drops_json(vkmoe_capacity capacity, const vkmoe_drops *drops) {
    if (capacity.factor == 0) return NULL;
    json_object *object = json_object_new_object();
    put_text(object, "per", capacity_holder_name(capacity.per_device));
    put_count(object, "capacity", drops->capacity);
    put_count(object, "dropped_pairs", drops->dropped_pairs);
    put_child(object, "dropped_by_holder", counts_json(drops->dropped_by_holder, drops->holders));
    return object;
}

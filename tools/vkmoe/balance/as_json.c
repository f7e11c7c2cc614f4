#include "forms.h"

static json_object *floats_json(const float *values, uint32_t count) {
    json_object *array = json_object_new_array();
    for (uint32_t i = 0; i < count; i++) add_child(array, number_json(values[i]));
    return array;
}

static json_object *state_json(const balance_report *report, const balance_state *state) {
    const vkmoe_balance *b = &state->balance;
    json_object *object = json_object_new_object();
    put_count(object, "pairs", b->pairs);
    for (uint32_t i = 0; i < BALANCE_FIGURES; i++) {
        const balance_figure figure = balance_figure_of(b, i);
        if (figure.is_count) put_count(object, figure.key, (uint64_t)figure.value);
        else put_number(object, figure.key, figure.value);
    }
    put_child(object, "expert_loads", counts_json(b->expert_loads, b->experts));
    put_child(object, "device_loads", counts_json(b->device_loads, b->devices));
    put_child(object, "device_tokens", counts_json(b->device_tokens, b->devices));
    put_child(object, "drops", drops_json(report->routing.capacity, &state->drops));
    put_child(object, "bias",
              report->work.weights.description.selection_biased
                  ? floats_json(state->bias, b->experts)
                  : NULL);
    return object;
}

void balance_print_json(const balance_report *report) {
    const vkmoe_balance *b = &report->states[0].balance;
    const vkmoe_balance_params *params = &report->routing.resolved;
    const vkmoe_control *control = &report->control;
    json_object *document = workload_json(&report->work);
    put_count(document, "skipped_tokens", b->skipped_tokens);
    put_count(document, "sequences", b->sequences);
    put_count(document, "experts", b->experts);
    put_count(document, "top_k", report->work.switched.top_k);
    put_count(document, "devices", b->devices);
    put_count(document, "devices_kept", b->devices_kept);
    json_object *coefficients = put_object(document, "coefficients");
    put_number(coefficients, "expert", params->expert_coefficient);
    put_number(coefficients, "device", params->device_coefficient);
    put_number(coefficients, "communication", params->communication_coefficient);
    put_number(coefficients, "sequence", params->sequence_coefficient);
    put_count(document, "steps", control->steps);
    put_count(document, "step_tokens", control->step_tokens);
    put_number(document, "rate", control->rate);
    put_child(document, "max_violations", floats_json(control->max_violations, control->steps));
    put_child(document, "before", state_json(report, &report->states[0]));
    put_child(document, "after", control->steps ? state_json(report, &report->states[1]) : NULL);
    print_json(document);
}

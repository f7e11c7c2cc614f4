#include "report.h"

#include "common/describe.h"

const char *balance_state_name(const balance_report *report, uint32_t state) {
    return !report->control.steps ? "value" : state ? "after" : "before";
}

balance_figure balance_figure_of(const vkmoe_balance *balance, uint32_t index) {
#define FIGURE(member, label, is_count)                                                            \
    { #member, label, balance->member, is_count }
    const balance_figure figures[BALANCE_FIGURES] = {
        FIGURE(max_violation, "MaxVio", false),
        FIGURE(device_max_violation, "MaxVio of devices", false),
        FIGURE(unused_experts, "unused experts", true),
        FIGURE(mean_devices_reached, "devices a token reaches, mean", false),
        FIGURE(most_devices_reached, "devices a token reaches, most", true),
        FIGURE(expert_loss, "expert loss (V2)", false),
        FIGURE(device_loss, "device loss (V2)", false),
        FIGURE(communication_loss, "communication loss (V2)", false),
        FIGURE(sequence_loss, "sequence loss (V3)", false)};
    return figures[index];
}

line balance_figure_line(balance_figure figure) {
    return figure.is_count ? line_of("%.0f", figure.value) : line_of("%#.4g", figure.value);
}

static line control_line(const balance_report *report) {
    const vkmoe_control *control = &report->control;
    if (!control->steps)
        return line_of("not run%s",
                       report->work.switched.hash_rows ? ": a hash layer has no bias" : "");
    return line_of("%s at a rate of %g, each on %u %s", plural_line(control->steps, "step").text,
                   control->rate, control->step_tokens,
                   report->work.given->input ? "of these tokens" : "fresh random tokens");
}

void balance_describe(const balance_report *report,
                      void (*add)(void *user, const char *label, const char *text), void *user) {
    const workload *work = &report->work;
    const vkmoe_balance *b = &report->states[0].balance;
    const vkmoe_balance_params *p = &report->routing.resolved;
    add(user, "device", device_line(vkmoe_device_get_info(work->device)).text);
    add(user, "layer",
        line_of("%u: top %u of %s, on %s with M = %u", work->given->layer, work->switched.top_k,
                plural_line(b->experts, "expert").text,
                plural_line(b->devices, "logical device").text, b->devices_kept)
            .text);
    line tokens = line_of("%u in %s", b->tokens, plural_line(b->sequences, "sequence").text);
    if (b->skipped_tokens)
        line_append(&tokens, ", and %u skipped for scores that are NaN or all 0",
                    b->skipped_tokens);
    add(user, "tokens", tokens.text);
    add(user, "losses",
        line_of("with the coefficients %g, %g, %g and %g", p->expert_coefficient,
                p->device_coefficient, p->communication_coefficient, p->sequence_coefficient)
            .text);
    add(user, "control", control_line(report).text);
    const vkmoe_capacity capacity = report->routing.capacity;
    if (capacity.factor == 0) return;
    line dropped = drops_line(capacity, &report->states[0].drops, work);
    if (report->control.steps)
        line_append(&dropped, "; %u after", report->states[1].drops.dropped_pairs);
    add(user, "dropped", dropped.text);
}

uint32_t balance_peak_load(const balance_report *report, bool of_devices) {
    uint32_t peak = 0;
    for (uint32_t state = 0; state < balance_state_count(report); state++) {
        const vkmoe_balance *b = &report->states[state].balance;
        const uint32_t *loads = of_devices ? b->device_loads : b->expert_loads;
        for (uint32_t i = 0; i < (of_devices ? b->devices : b->experts); i++)
            if (loads[i] > peak) peak = loads[i];
    }
    return peak;
}

#include "placement_report.h"

#include "describe.h"

line fit_line(const vkmoe_fit *fit) {
    line text =
        line_of("%s on the device, with %llu of %llu routed experts",
                bytes_line(fit->fixed_bytes + fit->resident_bytes).text,
                (unsigned long long)fit->resident_experts, (unsigned long long)fit->experts);
    if (fit->host_bytes)
        line_append(&text, "; %s in host memory", bytes_line(fit->host_bytes).text);
    return text;
}

void put_fit(json_object *object, const vkmoe_fit *fit) {
    put_count(object, "fixed_bytes", fit->fixed_bytes);
    put_count(object, "resident_bytes", fit->resident_bytes);
    put_count(object, "host_bytes", fit->host_bytes);
    put_count(object, "resident_experts", fit->resident_experts);
    put_count(object, "experts", fit->experts);
}

bool placement_is_spread(vkmoe_device *device) {
    return vkmoe_device_count_members(device) > 1 || vkmoe_device_get_fit(device).host_bytes;
}

#define SUMMED_COUNTERS(X)                                                                         \
    X(hits);                                                                                       \
    X(misses);                                                                                     \
    X(missed_bytes);                                                                               \
    X(promotions);                                                                                 \
    X(moved_bytes);                                                                                \
    X(readback_waits);                                                                             \
    X(tokens);                                                                                     \
    X(sent_bytes);                                                                                 \
    X(returned_bytes)

vkmoe_counters traffic_count(vkmoe_device *device) {
    vkmoe_counters all = vkmoe_device_get_counters(device);
    for (uint32_t i = 1; i < vkmoe_device_count_members(device); i++) {
        const vkmoe_counters one = vkmoe_device_get_counters(vkmoe_device_get_member(device, i));
#define ADD(name) all.name += one.name
        SUMMED_COUNTERS(ADD);
    }
    return all;
}

static line share_line(uint64_t bytes, double forwards) {
    return bytes_line((uint64_t)((double)bytes / forwards));
}

line traffic_line(const vkmoe_counters *counted, double forwards) {
    const vkmoe_counters *c = counted;
    line text = {""};
    if (c->misses || c->promotions)
        line_append(&text, "%.0f%% hits, %s missed, %s moved",
                    100.0 * (double)c->hits / (double)(c->hits + c->misses),
                    share_line(c->missed_bytes, forwards).text,
                    share_line(c->moved_bytes, forwards).text);
    if (c->sent_bytes)
        line_add_item(&text, ", ", "%s sent, %s returned", share_line(c->sent_bytes, forwards).text,
                      share_line(c->returned_bytes, forwards).text);
    if (c->most_members)
        line_add_item(&text, ", ", "at most %s a token",
                      plural_line((uint32_t)c->most_members, "device").text);
    return text;
}

json_object *traffic_json(const vkmoe_counters *counted, double forwards) {
    json_object *object = json_object_new_object();
#define PUT(name) put_number(object, #name, (double)counted->name / forwards)
    SUMMED_COUNTERS(PUT);
    put_count(object, "most_members", counted->most_members);
    return object;
}

void placement_print(vkmoe_device *device) {
    for (uint32_t i = 0; placement_is_spread(device) && i < vkmoe_device_count_members(device);
         i++) {
        const vkmoe_device *member = vkmoe_device_get_member(device, i);
        const vkmoe_fit fit = vkmoe_device_get_fit(member);
        const vkmoe_counters counted = vkmoe_device_get_counters(member);
        const line traffic = traffic_line(&counted, 1);
        if (i) print_line("device  %s", device_line(vkmoe_device_get_info(member)).text);
        print_line("        %s", fit_line(&fit).text);
        if (traffic.text[0]) print_line("        %s", traffic.text);
    }
}

void add_members(json_object *members, vkmoe_device *device) {
    for (uint32_t i = 0; i < vkmoe_device_count_members(device); i++) {
        const vkmoe_device *member = vkmoe_device_get_member(device, i);
        const vkmoe_fit fit = vkmoe_device_get_fit(member);
        const vkmoe_counters counted = vkmoe_device_get_counters(member);
        json_object *entry = add_child(members, json_object_new_object());
        put_child(entry, "device", device_json(vkmoe_device_get_info(member)));
        put_fit(put_object(entry, "fit"), &fit);
        put_child(entry, "traffic", traffic_json(&counted, 1));
    }
}

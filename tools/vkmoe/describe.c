#include "describe.h"

static const struct {
    const char *key, *words;
} KINDS[] = {
    [VKMOE_DEVICE_SOFTWARE] = {"software", "software, not a GPU"},
    [VKMOE_DEVICE_OTHER] = {"other", "virtual or other GPU"},
    [VKMOE_DEVICE_INTEGRATED] = {"integrated", "integrated GPU"},
    [VKMOE_DEVICE_DISCRETE] = {"discrete", "discrete GPU"},
};

line device_line(const vkmoe_device_info *device) {
    return line_of("%s (%s; %s)", device->name, KINDS[device->kind].words,
                   bytes_line(device->memory_bytes).text);
}

json_object *device_json(const vkmoe_device_info *device) {
    json_object *object = json_object_new_object();
    put_count(object, "index", device->index);
    put_text(object, "name", device->name);
    put_text(object, "driver", device->driver);
    put_text(object, "kind", KINDS[device->kind].key);
    put_count(object, "memory_bytes", device->memory_bytes);
    return object;
}

line verdict_line(const vkmoe_verdict *verdict) {
    line words = line_of("worst error %.1e (limit %.0e)", verdict->error, VKMOE_TOLERANCE);
    if (verdict->misrouted)
        line_append(&words, ", %s misrouted", plural_line(verdict->misrouted, "token").text);
    return words;
}

line plural_line(uint32_t count, const char *noun) {
    return line_of("%u %s%s", count, noun, count == 1 ? "" : "s");
}

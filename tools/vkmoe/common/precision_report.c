#include "precision_report.h"

line precision_line(const vkmoe_device *device, vkmoe_precision precision,
                    const vkmoe_description *layer, uint32_t tokens) {
    const char *why =
        precision == VKMOE_PRECISION_FAST ? vkmoe_device_why_not_fast(device, layer, tokens) : NULL;
    return why ? line_of("the fast precision has no effect: %s", why) : (line){""};
}

void precision_complain(const vkmoe_device *device, vkmoe_precision precision,
                        const vkmoe_description *layer, uint32_t tokens) {
    const line text = precision_line(device, precision, layer, tokens);
    if (text.text[0]) complain("%s", text.text);
}

/* The tuning file: words between white space, so that the core needs no parser library.
 *
 *   vkmoe-tuning 1
 *   device VENDOR_ID DEVICE_ID driver DRIVER_ID DRIVER_VERSION
 *   layer HIDDEN WIDTH EXPERTS TOP_K SHARED_WIDTH FORMAT features BITS [KNOB VALUE]...
 *   end
 *
 * That is one part. A file has one for each device and driver that was tuned.
 */
#include "gpu/tuning.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT_VERSION = 1, MOST_LINE_BYTES = 512 };
_Static_assert((VKMOE_MAX_TUNING_LAYERS + 3) * MOST_LINE_BYTES <= VKMOE_MAX_TUNING_BYTES,
               "a full file must fit");

typedef struct reader {
    const char *start, *next, *end; /* of the word, past it, and of the text */
    uint32_t line;
    char word[32]; /* the one to be read: cut short, and empty at the end */
    vkmoe_error *error;
    vkmoe_status status; /* the first failure */
} reader;

static bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

static void advance(reader *in) {
    for (; in->next < in->end && is_space(*in->next); in->next++) in->line += *in->next == '\n';
    size_t length = 0;
    in->start = in->next;
    for (; in->next < in->end && !is_space(*in->next); in->next++)
        if (length + 1 < sizeof in->word) in->word[length++] = (char)(*in->next ? *in->next : '?');
    in->word[length] = '\0';
}

static bool take(reader *in, const char *word) {
    if (strcmp(in->word, word) != 0) return false;
    advance(in);
    return true;
}

static void unexpected(reader *in, const char *wanted) {
    if (!in->word[0])
        VKMOE_KEEP_FAIL(in, VKMOE_ERROR_FILE, "it is cut short where %s should be", wanted);
    VKMOE_KEEP_FAIL(in, VKMOE_ERROR_FILE, "line %u has '%s' where %s should be", in->line, in->word,
                    wanted);
}

static void read_field(reader *in, const char *name, uint32_t *numbers, size_t count) {
    if (!take(in, name)) unexpected(in, name);
    for (size_t i = 0; i < count; i++, advance(in)) {
        const size_t digits = strspn(in->word, "0123456789");
        const unsigned long long number = strtoull(in->word, NULL, 10);
        if (!digits || in->word[digits] || number > UINT32_MAX)
            unexpected(in, "a number of 32 bits");
        numbers[i] = (uint32_t)number;
    }
}

/* Whether the part is the device's. `why_not` says how the nearest of the parts so far misses it.
 */
static bool read_header(reader *in, const vkmoe_capabilities *device, vkmoe_error *why_not) {
    uint32_t version, ids[2], driver[2];
    read_field(in, "vkmoe-tuning", &version, 1);
    if (version != FORMAT_VERSION)
        VKMOE_KEEP_FAIL(in, version ? VKMOE_ERROR_UNSUPPORTED : VKMOE_ERROR_FILE,
                        "it has format version %u, and this vkmoe reads %d", version,
                        FORMAT_VERSION);
    read_field(in, "device", ids, 2);
    read_field(in, "driver", driver, 2);
    const bool same = ids[0] == device->vendor_id && ids[1] == device->device_id;
    if (same) *why_not = (vkmoe_error){"it is stale: the driver has changed"};
    else if (!why_not->message[0])
        snprintf(why_not->message, sizeof why_not->message,
                 "it is for device %04x:%04x, and this is %04x:%04x", ids[0], ids[1],
                 device->vendor_id, device->device_id);
    return same && driver[0] == device->driver_id && driver[1] == device->driver_version;
}

static void read_knob(reader *in, uint32_t *knobs) {
    const uint32_t line = in->line;
    for (vkmoe_knob knob = 0; knob < VKMOE_KNOB_COUNT; knob++) {
        const char *name = vkmoe_knob_describe(knob)->name;
        if (knobs[knob] || strcmp(in->word, name) != 0) continue;
        read_field(in, name, &knobs[knob], 1);
        vkmoe_error why;
        if (vkmoe_knob_validate(knob, knobs[knob], &why) != VKMOE_OK)
            VKMOE_KEEP_FAIL(in, VKMOE_ERROR_FILE, "line %u: %s", line, why.message);
        return;
    }
    unexpected(in, "a further knob, layer or end");
}

/* Without a context, they are only checked. */
static void read_layers(reader *in, vkmoe_context *context) {
    for (uint32_t layers = 0; in->status == VKMOE_OK && !take(in, "end"); layers++) {
        if (layers == VKMOE_MAX_TUNING_LAYERS)
            VKMOE_KEEP_FAIL(in, VKMOE_ERROR_FILE, "it has over %u layers", layers);
        vkmoe_tuned_layer layer = {0};
        read_field(in, "layer", layer.sizes, VKMOE_TUNED_SIZES);
        while (in->status == VKMOE_OK && !take(in, vkmoe_format_describe(layer.format)->name))
            if (++layer.format == VKMOE_FORMAT_COUNT) unexpected(in, "a weight type");
        read_field(in, "features", &layer.features, 1);
        while (in->status == VKMOE_OK && strcmp(in->word, "layer") != 0 &&
               strcmp(in->word, "end") != 0)
            read_knob(in, layer.knobs);
        if (context) VKMOE_KEEP(in, vkmoe_tuned_add(context, &layer, in->error));
    }
}

static vkmoe_status read_file(vkmoe_context *context, const char *text, size_t bytes, char *others,
                              vkmoe_error *error) {
    if (bytes > VKMOE_MAX_TUNING_BYTES)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "it has over %u bytes", VKMOE_MAX_TUNING_BYTES);
    if (!bytes) return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "it is empty");
    VKMOE_REQUIRE(text, error);
    const bool marked = bytes >= 3 && !memcmp(text, "\xef\xbb\xbf", 3);
    reader in = {.next = text + (marked ? 3 : 0), .end = text + bytes, .line = 1, .error = error};
    advance(&in);
    vkmoe_error why_not = {""};
    bool found = false;
    do {
        const char *start = in.start;
        const bool own = read_header(&in, &context->capabilities, &why_not);
        read_layers(&in, own ? context : NULL);
        VKMOE_TRY(in.status);
        found |= own;
        const size_t length = (size_t)(in.start - start);
        if (others && !own)
            others += snprintf(others, length + 2, "%.*s%s", (int)length, start,
                               is_space(start[length - 1]) ? "" : "\n");
    } while (!strcmp(in.word, "vkmoe-tuning"));
    if (in.word[0]) unexpected(&in, "nothing");
    if (!found && !others) VKMOE_KEEP_FAIL(&in, VKMOE_ERROR_FILE, "%s", why_not.message);
    return in.status;
}

vkmoe_status vkmoe_tuning_split(vkmoe_context *context, const void *text, size_t bytes,
                                char *others, vkmoe_error *error) {
    vkmoe_tuned_clear(context);
    const vkmoe_status status = read_file(context, text, bytes, others, error);
    if (status != VKMOE_OK) vkmoe_tuned_clear(context);
    return status;
}

vkmoe_status vkmoe_tuning_accept(vkmoe_context *context, const void *text, size_t bytes,
                                 vkmoe_error *error) {
    return vkmoe_tuning_split(context, text, bytes, NULL, error);
}

size_t vkmoe_tuned_print(const vkmoe_context *context, char *text) {
    const vkmoe_capabilities *device = &context->capabilities;
    size_t length = 0;
#define PRINT(...)                                                                                 \
    (length += (size_t)snprintf(text + length, VKMOE_MAX_TUNING_BYTES - length, __VA_ARGS__))
    PRINT("vkmoe-tuning %d\ndevice %u %u driver %u %u", FORMAT_VERSION, device->vendor_id,
          device->device_id, device->driver_id, device->driver_version);
    for (uint32_t i = 0; i < context->tuned.count; i++) {
        const vkmoe_tuned_layer *layer = &context->tuned.layers[i];
        PRINT("\nlayer");
        for (uint32_t size = 0; size < VKMOE_TUNED_SIZES; size++) PRINT(" %u", layer->sizes[size]);
        PRINT(" %s features %u", vkmoe_format_describe(layer->format)->name, layer->features);
        for (uint32_t knob = 0; knob < VKMOE_KNOB_COUNT; knob++)
            if (layer->knobs[knob])
                PRINT(" %s %u", vkmoe_knob_describe((vkmoe_knob)knob)->name, layer->knobs[knob]);
    }
    return PRINT("\nend\n");
}

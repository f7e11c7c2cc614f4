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
#include <string.h>

enum { FORMAT_VERSION = 1, MOST_LINE_BYTES = 512 };
_Static_assert((VKMOE_MAX_TUNING_LAYERS + 3) * MOST_LINE_BYTES <= VKMOE_MAX_TUNING_BYTES,
               "a full file must fit");

typedef struct reader {
    const char *start, *next, *end; /* of the word, past it, and of the text */
    uint32_t line;
    char word[32]; /* the one to be read: cut short, and empty at the end */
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

static reader reader_of(const char *text, size_t bytes) {
    const bool marked = bytes >= 3 && !memcmp(text, "\xef\xbb\xbf", 3);
    reader in = {.next = text + (marked ? 3 : 0), .end = text + bytes, .line = 1};
    advance(&in);
    return in;
}

static bool take(reader *in, const char *word) {
    if (strcmp(in->word, word) != 0) return false;
    advance(in);
    return true;
}

static vkmoe_status unexpected(const reader *in, const char *wanted, vkmoe_error *error) {
    if (!in->word[0])
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "it is cut short where %s should be", wanted);
    return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "line %u has '%s' where %s should be", in->line,
                      in->word, wanted);
}

static vkmoe_status read_numbers(reader *in, uint32_t *numbers, size_t count, vkmoe_error *error) {
    for (size_t i = 0; i < count; i++, advance(in)) {
        uint64_t number = 0;
        const char *digit = in->word;
        for (; *digit >= '0' && *digit <= '9' && number <= UINT32_MAX; digit++)
            number = 10 * number + (uint64_t)(*digit - '0');
        if (*digit || digit == in->word || number > UINT32_MAX)
            return unexpected(in, "a number of 32 bits", error);
        numbers[i] = (uint32_t)number;
    }
    return VKMOE_OK;
}

static vkmoe_status read_field(reader *in, const char *name, uint32_t *numbers, size_t count,
                               vkmoe_error *error) {
    return take(in, name) ? read_numbers(in, numbers, count, error) : unexpected(in, name, error);
}

/* `why_not` says how the nearest of the parts so far misses the device. */
static vkmoe_status read_header(reader *in, const vkmoe_capabilities *device, bool *own,
                                vkmoe_error *why_not, vkmoe_error *error) {
    uint32_t version = 0, ids[2] = {0}, driver[2] = {0};
    VKMOE_TRY(read_field(in, "vkmoe-tuning", &version, 1, error));
    if (version != FORMAT_VERSION)
        return VKMOE_FAIL(error, version ? VKMOE_ERROR_UNSUPPORTED : VKMOE_ERROR_FILE,
                          "it has format version %u, and this vkmoe reads %d", version,
                          FORMAT_VERSION);
    VKMOE_TRY(read_field(in, "device", ids, 2, error));
    VKMOE_TRY(read_field(in, "driver", driver, 2, error));
    const bool same = ids[0] == device->vendor_id && ids[1] == device->device_id;
    *own = same && driver[0] == device->driver_id && driver[1] == device->driver_version;
    if (same) *why_not = (vkmoe_error){"it is stale: the driver has changed"};
    else if (!why_not->message[0])
        snprintf(why_not->message, sizeof why_not->message,
                 "it is for device %04x:%04x, and this is %04x:%04x", ids[0], ids[1],
                 device->vendor_id, device->device_id);
    return VKMOE_OK;
}

static vkmoe_status read_knob(reader *in, uint32_t *knobs, vkmoe_error *error) {
    const uint32_t line = in->line;
    for (uint32_t knob = 0; knob < VKMOE_KNOB_COUNT; knob++) {
        if (knobs[knob] || !take(in, vkmoe_knob_describe((vkmoe_knob)knob)->name)) continue;
        VKMOE_TRY(read_numbers(in, &knobs[knob], 1, error));
        if (vkmoe_knob_validate((vkmoe_knob)knob, knobs[knob], error) == VKMOE_OK) return VKMOE_OK;
        vkmoe_error_prefix(error, "line %u", line);
        return VKMOE_ERROR_FILE;
    }
    return unexpected(in, "a further knob, layer or end", error);
}

static vkmoe_status read_layer(reader *in, vkmoe_tuned_layer *layer, vkmoe_error *error) {
    *layer = (vkmoe_tuned_layer){0};
    VKMOE_TRY(read_field(in, "layer", layer->sizes, VKMOE_TUNED_SIZES, error));
    while (!take(in, vkmoe_format_describe(layer->format)->name))
        if (++layer->format == VKMOE_FORMAT_COUNT) return unexpected(in, "a weight type", error);
    VKMOE_TRY(read_field(in, "features", &layer->features, 1, error));
    while (strcmp(in->word, "layer") != 0 && strcmp(in->word, "end") != 0)
        VKMOE_TRY(read_knob(in, layer->knobs, error));
    return VKMOE_OK;
}

/* Without a context, they are only checked. */
static vkmoe_status read_layers(reader *in, vkmoe_context *context, vkmoe_error *error) {
    for (uint32_t layers = 0; !take(in, "end"); layers++) {
        if (layers == VKMOE_MAX_TUNING_LAYERS)
            return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "it has over %u layers", layers);
        vkmoe_tuned_layer layer;
        VKMOE_TRY(read_layer(in, &layer, error));
        if (context) VKMOE_TRY(vkmoe_tuned_add(context, &layer, error));
    }
    return VKMOE_OK;
}

static vkmoe_status read_file(vkmoe_context *context, const char *text, size_t bytes, char *others,
                              vkmoe_error *error) {
    if (bytes > VKMOE_MAX_TUNING_BYTES)
        return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "it has over %u bytes", VKMOE_MAX_TUNING_BYTES);
    if (!bytes) return VKMOE_FAIL(error, VKMOE_ERROR_FILE, "it is empty");
    VKMOE_REQUIRE(text, error);
    reader in = reader_of(text, bytes);
    vkmoe_error why_not = {""};
    bool found = false;
    do {
        const char *start = in.start;
        bool own = false;
        VKMOE_TRY(read_header(&in, &context->capabilities, &own, &why_not, error));
        VKMOE_TRY(read_layers(&in, own ? context : NULL, error));
        found |= own;
        const size_t length = (size_t)(in.start - start);
        if (others && !own)
            others += snprintf(others, length + 2, "%.*s%s", (int)length, start,
                               is_space(start[length - 1]) ? "" : "\n");
    } while (!strcmp(in.word, "vkmoe-tuning"));
    if (in.word[0]) return unexpected(&in, "nothing", error);
    return found || others ? VKMOE_OK : VKMOE_FAIL(error, VKMOE_ERROR_FILE, "%s", why_not.message);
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

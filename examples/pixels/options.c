#include "options.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PIXELS = 8192, MOST_FRAMES = 1 << 24, MOST_SCRATCH_MIB = 1024, EXIT_USAGE = 2 };

static const char USAGE[] =
    "usage: pixels [OPTION...]\n"
    "  --size WxH         of the window (1280x640)\n"
    "  --frames N         stop after N frames, which are 1/60 s apart however long they take\n"
    "  --screenshot FILE  write the last frame as a PNG\n"
    "  --scratch MIB      the most scratch memory that the layer gets (64)\n"
    "  --device NAME      part of a device's name (the best that can present)\n"
    "  --validate         run under the validation layer, and fail on any message\n";

/* Reads a number from 1 to `most` that is followed by `stop`, and steps over both. */
static bool read_number(const char **text, char stop, uint32_t most, uint32_t *number) {
    char *end;
    const unsigned long value = strtoul(*text, &end, 10);
    if (!isdigit((unsigned char)**text) || *end != stop || !value || value > most) return false;
    *text = end + 1;
    *number = value;
    return true;
}

static bool read_option(options *o, const char *name, const char *value) {
    if (!strcmp(name, "--size"))
        return read_number(&value, 'x', MOST_PIXELS, &o->width) &&
               read_number(&value, 0, MOST_PIXELS, &o->height);
    if (!strcmp(name, "--frames")) return read_number(&value, 0, MOST_FRAMES, &o->frames);
    if (!strcmp(name, "--scratch"))
        return read_number(&value, 0, MOST_SCRATCH_MIB, &o->scratch_mib);
    if (!strcmp(name, "--screenshot")) o->screenshot = value;
    else if (!strcmp(name, "--device")) o->device = value;
    else return false;
    return *value;
}

options options_parse(int argc, char **argv) {
    options o = {.width = 1280, .height = 640, .scratch_mib = 64};
    for (int i = 1; i < argc; i++) {
        const char *name = argv[i];
        if (!strcmp(name, "--help")) {
            fputs(USAGE, stdout);
            exit(0);
        }
        if (!strcmp(name, "--validate")) {
            o.validate = true;
            continue;
        }
        const char *value = i + 1 < argc ? argv[++i] : "";
        if (!read_option(&o, name, value)) {
            fprintf(stderr, "pixels: cannot use %s \"%s\"\n%s", name, value, USAGE);
            exit(EXIT_USAGE);
        }
    }
    return o;
}

/* vkmoe-ggml: vkmoe bench, with ggml's Vulkan backend as its engine. */
#include <strings.h>

#include "backend.h"
#include "common/device_options.h"

static const char HELP[] =
    "Usage: vkmoe-ggml [MODEL | --shape LIST | --custom SIZES | --suite] [OPTION...]\n\n"
    "Check and time the layers of 'vkmoe bench' on ggml's Vulkan backend, which is\n"
    "llama.cpp's. GGML_VK_* variables reach ggml, and are recorded with the results.\n\n"
    "Options: those of 'vkmoe bench --help' but --passes, --disable, --precision,\n"
    "--tuning, --memory and those of --whole, and\n"
    "  --gate-up LAYOUT    store gate and up as 'separate' tensors or as a 'merged'\n"
    "                      one; 'best' (the default) times both and keeps the faster\n\n"
    "Example:\n"
    "  vkmoe-ggml --shape v3 --type q4_k --tokens 1,32,512 --json > ggml.json\n";

static const char *layout_name(uint32_t index) {
    static const char *const NAMES[] = {
        [GATE_UP_BEST] = "best", [GATE_UP_SEPARATE] = "separate", [GATE_UP_MERGED] = "merged"};
    return index < VKMOE_COUNT(NAMES) ? NAMES[index] : NULL;
}

static int run(int count, char **arguments) {
    static const option_row GATE_UP = {
        .name = "gate-up", .value = "LAYOUT", .choices = layout_name};
    const command own = {.name = "vkmoe-ggml",
                         .model = BENCH_COMMAND.model,
                         .accepted = BENCH_COMMAND.accepted &
                                     ~(OPTION_BIT(PASSES) | OPTION_BIT(STEP_TOKENS) |
                                       (DEVICE_OPTIONS & ~OPTION_BIT(DEVICE))),
                         .own = &GATE_UP,
                         .own_count = 1};
    options given;
    TRY(options_parse(&own, count, arguments, &given));
    if (GIVEN(&given, HELP)) return fputs(HELP, stdout), EXIT_OK;
    uint32_t layout = GATE_UP_BEST;
    TRY(parse_choice(&GATE_UP, given.own[0], &layout));
    peer.wanted = (gate_up)layout;
    peer.all_devices = given.device.device && !strcasecmp(given.device.device, "all");
    given.own[0] = NULL; /* bench would take it for an option of its own */
    return BENCH_COMMAND.run(&given);
}

static int run_and_hint(int count, char **arguments) {
    const int code = run(count, arguments);
    if (code == EXIT_USAGE) complain("see 'vkmoe-ggml --help'");
    return code;
}

int main(int argc, char **argv) { return program_main(argc, argv, run_and_hint); }

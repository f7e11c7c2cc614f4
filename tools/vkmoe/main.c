/* The vkmoe program: picks a command and runs it. */
#include <string.h>

#include "common/options.h"

static const command *const COMMANDS[] = {&DEVICES_COMMAND,    &INSPECT_COMMAND,  &GENERATE_COMMAND,
                                          &PERPLEXITY_COMMAND, &RUN_COMMAND,      &BENCH_COMMAND,
                                          &COMPARE_COMMAND,    &SELFTEST_COMMAND, &TUNE_COMMAND,
                                          &BALANCE_COMMAND,    &ABLATE_COMMAND,   &SEGMENT_COMMAND};

static void print_help(FILE *stream) {
    fputs("Usage: vkmoe COMMAND [OPTION...]\n\n"
          "Runs mixture-of-experts models, and their layers, on Vulkan GPUs.\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < VKMOE_COUNT(COMMANDS); i++)
        fprintf(stream, "  %-11s%s\n", COMMANDS[i]->name, COMMANDS[i]->summary);
    fputs("\n'vkmoe COMMAND --help' describes a command, and 'vkmoe --version' prints the "
          "version.\n\n"
          "Example:\n  vkmoe bench --shape tiny\n",
          stream);
}

static int run_command(const command *chosen, int count, char **arguments) {
    options parsed;
    int code = options_parse(chosen, count, arguments, &parsed);
    if (code == EXIT_OK && GIVEN(&parsed, HELP)) command_print_help(chosen);
    else if (code == EXIT_OK) code = chosen->run(&parsed);
    if (code == EXIT_USAGE) complain("see 'vkmoe %s --help'", chosen->name);
    return code;
}

static int dispatch(int count, char **arguments) {
    if (count < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    const char *name = arguments[1];
    for (size_t i = 0; i < VKMOE_COUNT(COMMANDS); i++)
        if (!strcmp(name, COMMANDS[i]->name))
            return run_command(COMMANDS[i], count - 1, arguments + 1);
    if (!strcmp(name, "--version")) print_line("vkmoe %s", vkmoe_version());
    else if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help"))
        print_help(stdout);
    else return MISUSE("'%s' is not a command; see 'vkmoe --help'", name);
    return EXIT_OK;
}

int main(int argc, char **argv) { return program_main(argc, argv, dispatch); }

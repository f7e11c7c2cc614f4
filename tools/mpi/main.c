/* The vkmoe-mpi program: picks a command and runs it on every rank. */
#include <string.h>

#include "ranks.h"

static const command *const COMMANDS[] = {&MPI_RUN_COMMAND, &MPI_BENCH_COMMAND};

static const char HELP[] =
    "Usage: mpirun -n RANKS vkmoe-mpi COMMAND [OPTION...]\n\n"
    "Runs a mixture-of-experts layer with its experts spread over MPI ranks.\n\n"
    "Commands:\n"
    "  run      Run one MoE layer of a model\n"
    "  bench    Check and time layers\n\n"
    "'vkmoe-mpi COMMAND --help' describes a command.\n\n"
    "Example:\n  mpirun -n 4 vkmoe-mpi bench --shape tiny\n";

/* Sets `*chosen` where there is a command to run. Only rank 0 prints help. */
static int read_arguments(int count, char **arguments, const command **chosen, options *parsed) {
    const char *name = count ? arguments[0] : "", *help = HELP;
    for (size_t i = 0; i < VKMOE_COUNT(COMMANDS); i++) {
        if (strcmp(name, COMMANDS[i]->name) != 0) continue;
        TRY(options_parse(COMMANDS[i], count, arguments, parsed));
        if (!GIVEN(parsed, HELP)) return *chosen = COMMANDS[i], EXIT_OK;
        help = COMMANDS[i]->details;
    }
    if (help == HELP && strcmp(name, "--help") != 0 && strcmp(name, "-h") != 0)
        return MISUSE("'%s' is not a command", name);
    if (!own_rank()) fputs(help, stdout);
    return EXIT_OK;
}

/* Rank 0 reads its arguments first, so that a mistake which all ranks share is reported once. */
static int run(int count, char **arguments) {
    const command *chosen = NULL;
    options parsed;
    const bool first = own_rank() == 0;
    TRY(worst_code(first ? read_arguments(count, arguments, &chosen, &parsed) : EXIT_OK));
    TRY(worst_code(first ? EXIT_OK : read_arguments(count, arguments, &chosen, &parsed)));
    const int which = !chosen ? 0 : chosen == COMMANDS[0] ? 1 : 2;
    if (worst_code(which) != -worst_code(-which))
        return first ? MISUSE("the ranks have different commands") : EXIT_USAGE;
    return chosen ? chosen->run(&parsed) : EXIT_OK;
}

static int run_and_hint(int count, char **arguments) {
    const int code = run(count - 1, arguments + 1);
    if (code == EXIT_USAGE && !own_rank()) complain("see 'vkmoe-mpi --help'");
    return code;
}

int main(int argc, char **argv) {
    /* Drivers start threads, though only this one calls MPI. */
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    const int code = level >= MPI_THREAD_FUNNELED
                         ? program_main(argc, argv, run_and_hint)
                         : FAIL("this MPI library allows no threads, which Vulkan drivers start");
    MPI_Finalize();
    return code;
}

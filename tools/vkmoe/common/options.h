/* The command line: options that commands share, and each command's own. */
#ifndef VKMOE_PROGRAM_OPTIONS_H
#define VKMOE_PROGRAM_OPTIONS_H

#include <vkmoe/vkmoe.h>

#include "option_values.h"
#include "output.h"

typedef enum option_id {
    OPTION_LAYER,
    OPTION_INPUT,
    OPTION_OUTPUT,
    OPTION_SHAPE,
    OPTION_CUSTOM,
    OPTION_TYPE,
    OPTION_TOKENS,
    OPTION_TOKEN_LIST,
    OPTION_SUITE,
    OPTION_SEED,
    OPTION_SKEW,
    OPTION_PASSES,
    OPTION_RESIDUAL,
    OPTION_VERIFY,
    OPTION_GROUPS,
    OPTION_DEVICE,
    OPTION_DISABLE,
    OPTION_PRECISION,
    OPTION_TUNING,
    OPTION_MEMORY,
    OPTION_THRESHOLD,
    OPTION_FAIL_IF_SLOWER,
    OPTION_HTML,
    OPTION_FORMAT,
    OPTION_JSON,
    OPTION_HELP,
    OPTION_COUNT
} option_id;

#define OPTION_BIT(name) (1U << OPTION_##name)
#define GIVEN(options, name) (((options)->given & OPTION_BIT(name)) != 0)

enum { MAX_OWN_OPTIONS = 16 };

typedef enum output_format { FORMAT_TABLE, FORMAT_MARKDOWN, FORMAT_CSV, FORMAT_JSON } output_format;

typedef struct options {
    uint32_t given; /* OPTION_BITs */
    const char *model, *input, *output;
    uint32_t layer, tokens;
    uint64_t seed;
    const char *html, *files[MAX_LIST_ITEMS];
    uint32_t file_count, threshold;
    number_list shapes; /* indices of named shapes */
    number_list types;  /* vkmoe_format */
    number_list token_list, custom;
    uint32_t format; /* output_format */
    double skew;     /* 0 unless given */
    vkmoe_checkpoint_params checkpoint;
    vkmoe_device_params device;
    vkmoe_precision precision;
    const char *tuning, *memory_text;
    vkmoe_memory_params memory;
    const char *own[MAX_OWN_OPTIONS]; /* the text of each: NULL unless given, and "" for a flag */
} options;

typedef enum model_need { MODEL_NONE, MODEL_OPTIONAL, MODEL_REQUIRED, RESULT_FILES } model_need;

typedef struct command {
    const char *name, *summary, *usage, *details, *example;
    model_need model;
    uint32_t accepted;     /* OPTION_BITs, besides --json and --help */
    const option_row *own; /* options that only this command has, and that it reads itself */
    uint32_t own_count;
    int (*run)(const options *given);
} command;

extern const command DEVICES_COMMAND, INSPECT_COMMAND, RUN_COMMAND, BENCH_COMMAND, COMPARE_COMMAND,
    SELFTEST_COMMAND, TUNE_COMMAND, BALANCE_COMMAND, ABLATE_COMMAND, SEGMENT_COMMAND;

/* `arguments` start with the command's name. Returns an exit code. */
int options_parse(const command *chosen, int count, char **arguments, options *parsed);

void command_print_help(const command *chosen);

#endif

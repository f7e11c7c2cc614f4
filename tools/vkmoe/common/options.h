/* The command line: options that commands share, and each command's own. */
#pragma once

#include <vkmoe/vkmoe.h>

#include "option_values.h"
#include "output.h"

/* The options that commands share: an id, and then the fields of an option_row. */
#define COMMON_OPTIONS(X)                                                                          \
    X(LAYER, "layer", "N", "the layer, counted from 0 with dense layers included", NULL)           \
    X(INPUT, "input", "FILE", "tokens, as .npy or the tensor `input` of a safetensors file", NULL) \
    X(IDS, "ids", "LIST", "token ids, with commas or spaces between", NULL)                        \
    X(ID_FILE, "input", "FILE", "token ids as text, .npy or a safetensors `token_ids`", NULL)      \
    X(CONTEXT, "context", "N", "the most ids that a sequence holds", NULL)                         \
    X(STEP_TOKENS, "step-tokens", "N", "a whole model takes up to N tokens at once", NULL)         \
    X(OUTPUT, "output", "FILE", "write the result as safetensors, or as .npy", NULL)               \
    X(SHAPE, "shape", "LIST", "named layers:", shape_name)                                         \
    X(CUSTOM, "custom", "SIZES", "a layer of HIDDEN,WIDTH,EXPERTS,K[,SHARED_WIDTH]", NULL)         \
    X(TYPE, "type", "LIST", "weight types (default q4_0 or f16, or the model's):", format_name)    \
    X(TOKENS, "tokens", "N", "run N random tokens", NULL)                                          \
    X(TOKEN_LIST, "tokens", "LIST", "token counts (default 1,32,512, or the suite's)", NULL)       \
    X(SUITE, "suite", NULL, "six real layers at 1, 4, 32, 128, 512 and 4096 tokens", NULL)         \
    X(SEED, "seed", "N", "the seed of all that is random (default 0)", NULL)                       \
    X(SKEW, "skew", "F", "give one expert F times the mean load", NULL)                            \
    X(PASSES, "passes", NULL, "also time each pass, by the device's clock", NULL)                  \
    X(RESIDUAL, "residual", NULL, "add the input to the output", NULL)                             \
    X(VERIFY, "verify", NULL, "check the result against the CPU reference", NULL)                  \
    X(GROUPS, "groups", "G,K|none", "route within the best K of G groups, or without groups",      \
      NULL)                                                                                        \
    X(DEVICE, "device", "DEVICE", "an index or part of a name (default: the best GPU)", NULL)      \
    X(DISABLE, "disable", "LIST", "features to hide from kernel choice:", feature_name)            \
    X(PRECISION, "precision", "NAME", "'fast' may round activations to 8 bits:", precision_name)   \
    X(TUNING, "tuning", "FILE|none", "another tuning than the one stored for the device", NULL)    \
    X(MEMORY, "memory", "SIZE", "device memory for weights: 12G, or 25% of the experts", NULL)     \
    X(THRESHOLD, "threshold", "N", "call a change of up to N percent the same (default 10)", NULL) \
    X(FAIL_IF_SLOWER, "fail-if-slower", NULL, "exit with 1 if a cell got slower or failed", NULL)  \
    X(HTML, "html", "FILE", "write a page with charts", NULL)                                      \
    X(FORMAT, "format", "NAME", "how to print the results:", output_format_name)                   \
    X(JSON, "json", NULL, "print JSON", NULL)                                                      \
    X(HELP, "help", NULL, "print this help", NULL)

#define OPTION_ID(id, ...) OPTION_##id,
typedef enum option_id { COMMON_OPTIONS(OPTION_ID) OPTION_COUNT } option_id;

_Static_assert(OPTION_COUNT <= 32, "each option has a bit");

#define OPTION_BIT(name) (1U << OPTION_##name)
#define GIVEN(options, name) (((options)->given & OPTION_BIT(name)) != 0)

enum { MAX_OWN_OPTIONS = 16 };

typedef enum output_format { FORMAT_TABLE, FORMAT_MARKDOWN, FORMAT_CSV, FORMAT_JSON } output_format;

typedef struct options {
    uint32_t given; /* OPTION_BITs */
    const char *model, *input, *output, *ids;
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
    vkmoe_model_capacity capacity;
    vkmoe_device_params device;
    uint32_t precision; /* vkmoe_precision */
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

extern const command DEVICES_COMMAND, INSPECT_COMMAND, GENERATE_COMMAND, PERPLEXITY_COMMAND,
    RUN_COMMAND, BENCH_COMMAND, COMPARE_COMMAND, SELFTEST_COMMAND, TUNE_COMMAND, BALANCE_COMMAND,
    ABLATE_COMMAND, SEGMENT_COMMAND;

/* `arguments` start with the command's name. Returns an exit code. */
int options_parse(const command *chosen, int count, char **arguments, options *parsed);

/* The name of the first option among some OPTION_BITs. NULL if there is none. */
const char *options_first_name(uint32_t bits);

void command_print_help(const command *chosen);

/* What the main of each program does around its own `run`, which gets the arguments in UTF-8. */
int program_main(int count, char **arguments, int (*run)(int count, char **arguments));

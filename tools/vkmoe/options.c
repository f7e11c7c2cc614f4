#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "bench_shapes.h"
#include "describe.h"

enum {
    MAX_TOKENS = 1 << 24,
    OPERAND = 1,        /* getopt_long's answer for what is no option */
    FIRST_OPTION = 256, /* keeps option ids apart from its other answers */
    HELP_INDENT = 22,
    HELP_COLUMNS = 80,
};

/* The name of a choice, or NULL past the last. */
typedef const char *choice_name(uint32_t index);

static const char *format_name(uint32_t index) {
    const vkmoe_format_info *info = vkmoe_format_describe((vkmoe_format)index);
    return info ? info->name : NULL;
}

static const char *output_format_name(uint32_t index) {
    static const char *const NAMES[] = {"table", "markdown", "csv", "json"};
    return index < COUNT(NAMES) ? NAMES[index] : NULL;
}

static const struct option_row {
    const char *name, *value, *help;
    choice_name *choices;
} TABLE[OPTION_COUNT] = {
    [OPTION_LAYER] = {"layer", "N", "the layer, counted from 0 with dense layers included", NULL},
    [OPTION_INPUT] = {"input", "FILE",
                      "tokens, as .npy or the tensor `input` of a safetensors file", NULL},
    [OPTION_OUTPUT] = {"output", "FILE", "write the result as safetensors, or as .npy", NULL},
    [OPTION_SHAPE] = {"shape", "LIST", "named layers:", shape_name},
    [OPTION_CUSTOM] = {"custom", "SIZES", "a layer of HIDDEN,WIDTH,EXPERTS,K[,SHARED_WIDTH]", NULL},
    [OPTION_TYPE] = {"type", "LIST", "weight types (default q4_0, or the model's):", format_name},
    [OPTION_TOKENS] = {"tokens", "N", "run N random tokens", NULL},
    [OPTION_TOKEN_LIST] = {"tokens", "LIST", "token counts (default 1,32,512, or the suite's)",
                           NULL},
    [OPTION_SUITE] = {"suite", NULL, "six real layers at 1, 4, 32, 128, 512 and 4096 tokens", NULL},
    [OPTION_SEED] = {"seed", "N", "the seed of all that is random (default 0)", NULL},
    [OPTION_SKEW] = {"skew", "F", "give one expert F times the mean load", NULL},
    [OPTION_PASSES] = {"passes", NULL, "also time each pass, by the device's clock", NULL},
    [OPTION_RESIDUAL] = {"residual", NULL, "add the input to the output", NULL},
    [OPTION_VERIFY] = {"verify", NULL, "check the result against the CPU reference", NULL},
    [OPTION_GROUPS] = {"groups", "G,K|none",
                       "route within the best K of G groups, or without groups", NULL},
    [OPTION_DEVICE] = {"device", "DEVICE", "an index or part of a name (default: the best GPU)",
                       NULL},
    [OPTION_DISABLE] = {"disable", "LIST", "features to hide from kernel choice:", feature_name},
    [OPTION_THRESHOLD] = {"threshold", "N",
                          "call a change of up to N percent the same (default 10)", NULL},
    [OPTION_FAIL_IF_SLOWER] = {"fail-if-slower", NULL, "exit with 1 if a cell got slower or failed",
                               NULL},
    [OPTION_HTML] = {"html", "FILE", "write a page with charts", NULL},
    [OPTION_FORMAT] = {"format", "NAME", "how to print the results:", output_format_name},
    [OPTION_JSON] = {"json", NULL, "print JSON", NULL},
    [OPTION_HELP] = {"help", NULL, "print this help", NULL},
};

static bool accepts(const command *chosen, int id) {
    return (chosen->accepted | OPTION_BIT(JSON) | OPTION_BIT(HELP)) >> id & 1;
}

static int parse_number(option_id id, const char *text, uint64_t least, uint64_t most,
                        uint64_t *number) {
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    if (isdigit((unsigned char)text[0]) && !*end && !errno && *number >= least && *number <= most)
        return EXIT_OK;
    return MISUSE("--%s: '%s' is not a whole number from %llu to %llu", TABLE[id].name, text,
                  (unsigned long long)least, (unsigned long long)most);
}

static int parse_count(option_id id, const char *text, uint32_t least, uint32_t most,
                       uint32_t *count) {
    uint64_t number;
    TRY(parse_number(id, text, least, most, &number));
    *count = (uint32_t)number;
    return EXIT_OK;
}

static int parse_choice(option_id id, const char *text, uint32_t *index) {
    line names = {""};
    const char *name;
    for (*index = 0; (name = TABLE[id].choices(*index)); ++*index) {
        if (!strcasecmp(text, name)) return EXIT_OK;
        line_add_item(&names, ", ", name);
    }
    return MISUSE("--%s: '%s' is not one of %s", TABLE[id].name, text, names.text);
}

/* Ranges may overlap, and a cell is measured once. */
static int add_item(option_id id, uint32_t value, number_list *list) {
    const bool names_cells = id == OPTION_TOKEN_LIST || id == OPTION_SHAPE || id == OPTION_TYPE;
    for (uint32_t i = 0; names_cells && i < list->count; i++)
        if (list->items[i] == value) return EXIT_OK;
    if (list->count == MAX_LIST_ITEMS)
        return MISUSE("--%s: a list has at most %d items", TABLE[id].name, MAX_LIST_ITEMS);
    list->items[list->count++] = value;
    return EXIT_OK;
}

/* FIRST-LAST in steps of one, or FIRST-LAST*FACTOR. */
static int add_range(option_id id, line range, uint32_t most, number_list *list) {
    char *last_text = strchr(range.text + 1, '-'), *factor_text = strchr(last_text, '*');
    uint32_t first, last, factor = 0;
    *last_text++ = '\0';
    if (factor_text) *factor_text++ = '\0';
    TRY(parse_count(id, range.text, 1, most, &first));
    TRY(parse_count(id, last_text, first, most, &last));
    if (factor_text) TRY(parse_count(id, factor_text, 2, most, &factor));
    for (uint64_t value = first; value <= last; value = factor ? value * factor : value + 1)
        TRY(add_item(id, (uint32_t)value, list));
    return EXIT_OK;
}

static int parse_item(option_id id, const line *item, uint32_t most, number_list *list) {
    if (id == OPTION_TOKEN_LIST && item->text[0] && strchr(item->text + 1, '-'))
        return add_range(id, *item, most, list);
    const uint32_t least = id == OPTION_CUSTOM ? 0 : 1;
    uint32_t value;
    TRY(TABLE[id].choices ? parse_choice(id, item->text, &value)
                          : parse_count(id, item->text, least, most, &value));
    return add_item(id, value, list);
}

/* Items are the option's choices, if it has any, or else numbers up to `most`. */
static int parse_list(option_id id, const char *text, uint32_t most, number_list *list) {
    for (list->count = 0;; text++) {
        const size_t length = strcspn(text, ",");
        const line item = line_of("%.*s", (int)length, text);
        TRY(parse_item(id, &item, most, list));
        text += length;
        if (!*text) return EXIT_OK;
    }
}

static int parse_skew(const char *text, double *skew) {
    char *end;
    *skew = strtod(text, &end);
    if (!text[strspn(text, "0123456789.")] && !*end && *skew >= 1 && *skew <= VKMOE_MAX_EXPERTS)
        return EXIT_OK;
    return MISUSE("--skew: '%s' is not a number from 1 to %u", text, VKMOE_MAX_EXPERTS);
}

static int parse_groups(const char *text, vkmoe_checkpoint_params *params) {
    number_list pair = {2, {1, 1}};
    if (strcasecmp(text, "none") != 0)
        TRY(parse_list(OPTION_GROUPS, text, VKMOE_MAX_GROUPS, &pair));
    if (pair.count != 2 || pair.items[1] > pair.items[0])
        return MISUSE("--groups: '%s' is neither 'none' nor G,K with K at most G, such as 8,4",
                      text);
    params->groups = pair.items[0];
    params->groups_kept = pair.items[1];
    return EXIT_OK;
}

static int parse_features(const char *text, uint32_t *bits) {
    number_list features;
    TRY(parse_list(OPTION_DISABLE, text, 0, &features));
    for (uint32_t i = 0; i < features.count; i++) *bits |= 1U << features.items[i];
    return EXIT_OK;
}

static int take_option(option_id id, const char *text, options *parsed) {
    const uint32_t bit = 1U << id;
    if (TABLE[id].value && !*text) return MISUSE("--%s needs a value", TABLE[id].name);
    if (TABLE[id].value && id != OPTION_DISABLE && parsed->given & bit)
        return MISUSE("--%s is given twice", TABLE[id].name);
    parsed->given |= bit;
    switch (id) {
    case OPTION_LAYER: return parse_count(id, text, 0, UINT32_MAX, &parsed->layer);
    case OPTION_TOKENS: return parse_count(id, text, 0, MAX_TOKENS, &parsed->tokens);
    case OPTION_SEED: return parse_number(id, text, 0, INT64_MAX, &parsed->seed);
    case OPTION_SHAPE: return parse_list(id, text, 0, &parsed->shapes);
    case OPTION_TYPE: return parse_list(id, text, 0, &parsed->types);
    case OPTION_TOKEN_LIST: return parse_list(id, text, MAX_TOKENS, &parsed->token_list);
    case OPTION_CUSTOM: return parse_list(id, text, VKMOE_MAX_SIZE, &parsed->custom);
    case OPTION_SKEW: return parse_skew(text, &parsed->skew);
    case OPTION_FORMAT: return parse_choice(id, text, &parsed->format);
    case OPTION_GROUPS: return parse_groups(text, &parsed->checkpoint);
    case OPTION_DISABLE: return parse_features(text, &parsed->device.disabled);
    case OPTION_THRESHOLD: return parse_count(id, text, 0, 1000, &parsed->threshold);
    case OPTION_HTML: parsed->html = text; break;
    case OPTION_INPUT: parsed->input = text; break;
    case OPTION_OUTPUT: parsed->output = text; break;
    case OPTION_DEVICE: parsed->device.device = text; break;
    default: break;
    }
    return EXIT_OK;
}

static int take_operand(const command *chosen, const char *text, options *parsed) {
    if (chosen->model == RESULT_FILES) {
        if (parsed->file_count == MAX_LIST_ITEMS)
            return MISUSE("more than %d files", MAX_LIST_ITEMS);
        parsed->files[parsed->file_count++] = text;
        return EXIT_OK;
    }
    if (chosen->model == MODEL_NONE || parsed->model)
        return MISUSE("unexpected argument '%s'", text);
    parsed->model = text;
    return EXIT_OK;
}

int options_parse(const command *chosen, int count, char **arguments, options *parsed) {
    struct option known[OPTION_COUNT + 1] = {{0}}, *next = known;
    for (int id = 0; id < OPTION_COUNT; id++)
        if (accepts(chosen, id))
            *next++ =
                (struct option){TABLE[id].name, TABLE[id].value ? required_argument : no_argument,
                                NULL, FIRST_OPTION + id};

    *parsed = (options){0};
    opterr = 0;
    /* With "-", arguments are taken in order, so `at` is the one that is being read. */
    for (int at = optind, answer;
         (answer = getopt_long(count, arguments, "-:h", known, NULL)) != -1; at = optind) {
        if (answer == 'h') parsed->given |= OPTION_BIT(HELP);
        else if (answer == OPERAND) TRY(take_operand(chosen, optarg, parsed));
        else if (answer >= FIRST_OPTION)
            TRY(take_option((option_id)(answer - FIRST_OPTION), optarg, parsed));
        else if (answer == ':') return MISUSE("%s needs a value", arguments[at]);
        else return MISUSE("%s has no option '%s'", chosen->name, arguments[at]);
    }
    for (int at = optind; at < count; at++) TRY(take_operand(chosen, arguments[at], parsed));
    if (chosen->model == MODEL_REQUIRED && !parsed->model && !GIVEN(parsed, HELP))
        return MISUSE("%s needs a MODEL: a Hugging Face folder or a .gguf file", chosen->name);
    return EXIT_OK;
}

static void print_choices(choice_name *choices) {
    line row = {""};
    for (uint32_t index = 0; choices(index); index++) {
        line_add_item(&row, " ", choices(index));
        const char *next = choices(index + 1);
        if (next && HELP_INDENT + strlen(row.text) + strlen(next) < HELP_COLUMNS) continue;
        print_line("%*s%s", HELP_INDENT, "", row.text);
        row.text[0] = '\0';
    }
}

void command_print_help(const command *chosen) {
    printf("Usage: vkmoe %s %s\n\n%s.\n%s\n\nOptions:\n", chosen->name, chosen->usage,
           chosen->summary, chosen->details);
    for (int id = 0; id < OPTION_COUNT; id++) {
        const struct option_row *row = &TABLE[id];
        if (!accepts(chosen, id)) continue;
        print_line("%-*s%s", HELP_INDENT,
                   line_of("  --%s %s", row->name, row->value ? row->value : "").text, row->help);
        if (row->choices) print_choices(row->choices);
    }
    printf("\nExample:\n  vkmoe %s %s\n", chosen->name, chosen->example);
}

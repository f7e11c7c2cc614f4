#include "options.h"

#include <getopt.h>
#include <string.h>
#include <strings.h>

#include "describe.h"
#include "shapes.h"
#include "stopping.h"
#include "system.h"

enum {
    MAX_TOKENS = 1 << 24,
    OPERAND = 1,        /* getopt_long's answer for what is no option */
    FIRST_OPTION = 256, /* keeps option ids apart from its other answers */
    HELP_INDENT = 22,
    HELP_COLUMNS = 80,
};

static const char *format_name(uint32_t index) {
    const vkmoe_format_info *info = vkmoe_format_describe((vkmoe_format)index);
    return info ? info->name : NULL;
}

static const char *output_format_name(uint32_t index) {
    static const char *const NAMES[] = {"table", "markdown", "csv", "json"};
    return index < VKMOE_COUNT(NAMES) ? NAMES[index] : NULL;
}

#define OPTION_ROW(id, ...) {__VA_ARGS__},
static const option_row TABLE[OPTION_COUNT] = {COMMON_OPTIONS(OPTION_ROW)};

/* A command's own options follow the common ones. NULL for one that it does not take. */
static const option_row *row_of(const command *chosen, uint32_t id) {
    if (id >= OPTION_COUNT)
        return id - OPTION_COUNT < chosen->own_count ? &chosen->own[id - OPTION_COUNT] : NULL;
    return (chosen->accepted | OPTION_BIT(JSON) | OPTION_BIT(HELP)) >> id & 1 ? &TABLE[id] : NULL;
}

const char *options_first_name(uint32_t bits) {
    for (uint32_t id = 0; id < OPTION_COUNT; id++)
        if (bits >> id & 1) return TABLE[id].name;
    return NULL;
}

static int parse_groups(const char *text, vkmoe_checkpoint_params *params) {
    number_list pair = {2, {1, 1}};
    if (strcasecmp(text, "none") != 0)
        TRY(parse_list(&TABLE[OPTION_GROUPS], text, 1, VKMOE_MAX_GROUPS, &pair));
    if (pair.count != 2 || pair.items[1] > pair.items[0])
        return MISUSE("--groups: '%s' is neither 'none' nor G,K with K at most G, such as 8,4",
                      text);
    params->groups = pair.items[0];
    params->groups_kept = pair.items[1];
    return EXIT_OK;
}

static int parse_features(const char *text, uint32_t *bits) {
    number_list features;
    TRY(parse_list(&TABLE[OPTION_DISABLE], text, 0, 0, &features));
    for (uint32_t i = 0; i < features.count; i++) *bits |= 1U << features.items[i];
    return EXIT_OK;
}

static int parse_memory(const char *text, vkmoe_memory_params *memory) {
    vkmoe_error error;
    if (vkmoe_memory_parse(text, memory, &error) == VKMOE_OK) return EXIT_OK;
    return MISUSE("--memory: %s", error.message);
}

static int take_common(option_id id, const char *text, options *parsed) {
    const option_row *row = &TABLE[id];
    parsed->given |= 1U << id;
    switch (id) {
    case OPTION_LAYER: return parse_count(row, text, 0, UINT32_MAX, &parsed->layer);
    case OPTION_TOKENS: return parse_count(row, text, 0, MAX_TOKENS, &parsed->tokens);
    case OPTION_CONTEXT:
        return parse_count(row, text, 1, VKMOE_MAX_CONTEXT, &parsed->capacity.context);
    case OPTION_STEP_TOKENS:
        return parse_count(row, text, 1, VKMOE_MAX_STEP_TOKENS, &parsed->capacity.step_tokens);
    case OPTION_SEED: return parse_number(row, text, 0, INT64_MAX, &parsed->seed);
    case OPTION_SHAPE: return parse_set(row, text, 0, 0, &parsed->shapes);
    case OPTION_TYPE: return parse_set(row, text, 0, 0, &parsed->types);
    case OPTION_TOKEN_LIST: return parse_set(row, text, 1, MAX_TOKENS, &parsed->token_list);
    case OPTION_CUSTOM: return parse_list(row, text, 0, VKMOE_MAX_SIZE, &parsed->custom);
    case OPTION_SKEW: return parse_real(row, text, 1, VKMOE_MAX_EXPERTS, &parsed->skew);
    case OPTION_FORMAT: return parse_choice(row, text, &parsed->format);
    case OPTION_GROUPS: return parse_groups(text, &parsed->checkpoint);
    case OPTION_DISABLE: return parse_features(text, &parsed->device.disabled);
    case OPTION_THRESHOLD: return parse_count(row, text, 0, 1000, &parsed->threshold);
    case OPTION_PRECISION: return parse_choice(row, text, &parsed->precision);
    case OPTION_MEMORY: return parse_memory(parsed->memory_text = text, &parsed->memory);
    case OPTION_TUNING: parsed->tuning = text; break;
    case OPTION_HTML: parsed->html = text; break;
    case OPTION_IDS: parsed->ids = text; break;
    case OPTION_ID_FILE:
    case OPTION_INPUT: parsed->input = text; break;
    case OPTION_OUTPUT: parsed->output = text; break;
    case OPTION_DEVICE: parsed->device.device = text; break;
    default: break;
    }
    return EXIT_OK;
}

static int take_option(const command *chosen, uint32_t id, const char *text, options *parsed) {
    const option_row *row = row_of(chosen, id);
    const bool own = id >= OPTION_COUNT;
    if (row->value && !*text) return MISUSE("--%s needs a value", row->name);
    if (row->value && id != OPTION_DISABLE &&
        (own ? parsed->own[id - OPTION_COUNT] != NULL : parsed->given >> id & 1))
        return MISUSE("--%s is given twice", row->name);
    if (!own) return take_common((option_id)id, text, parsed);
    parsed->own[id - OPTION_COUNT] = row->value ? text : "";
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
    struct option known[OPTION_COUNT + MAX_OWN_OPTIONS + 1] = {{0}}, *next = known;
    for (uint32_t id = 0; id < OPTION_COUNT + MAX_OWN_OPTIONS; id++) {
        const option_row *row = row_of(chosen, id);
        if (row)
            *next++ = (struct option){row->name, row->value ? required_argument : no_argument, NULL,
                                      FIRST_OPTION + (int)id};
    }

    *parsed = (options){0};
    opterr = 0;
    /* With "-", arguments are taken in order, so `at` is the one that is being read. */
    for (int at = optind, answer;
         (answer = getopt_long(count, arguments, "-:h", known, NULL)) != -1; at = optind) {
        if (answer == 'h') parsed->given |= OPTION_BIT(HELP);
        else if (answer == OPERAND) TRY(take_operand(chosen, optarg, parsed));
        else if (answer >= FIRST_OPTION)
            TRY(take_option(chosen, (uint32_t)(answer - FIRST_OPTION), optarg, parsed));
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
        line_add_item(&row, " ", "%s", choices(index));
        const char *next = choices(index + 1);
        if (next && HELP_INDENT + strlen(row.text) + strlen(next) < HELP_COLUMNS) continue;
        print_line("%*s%s", HELP_INDENT, "", row.text);
        row.text[0] = '\0';
    }
}

static void print_option(const option_row *row) {
    print_line("%-*s%s", HELP_INDENT,
               line_of("  --%s %s", row->name, row->value ? row->value : "").text, row->help);
    if (row->choices) print_choices(row->choices);
}

void command_print_help(const command *chosen) {
    printf("Usage: vkmoe %s %s\n\n%s.\n%s\n\nOptions:\n", chosen->name, chosen->usage,
           chosen->summary, chosen->details);
    for (uint32_t i = 0; i < chosen->own_count; i++) print_option(&chosen->own[i]);
    for (uint32_t id = 0; id < OPTION_COUNT; id++)
        if (row_of(chosen, id)) print_option(&TABLE[id]);
    printf("\nExample:\n  vkmoe %s %s\n", chosen->name, chosen->example);
}

int program_main(int count, char **arguments, int (*run)(int count, char **arguments)) {
    if (!system_start(&count, &arguments)) return FAIL("out of host memory");
    stopping_prepare();
    const int code = run(count, arguments);
    progress_clear();
    return fflush(stdout) || ferror(stdout) ? FAIL("cannot write to standard output") : code;
}

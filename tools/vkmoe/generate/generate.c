/* vkmoe generate */
#include <stdlib.h>
#include <string.h>

#include "common/overwrite.h"
#include "common/placement_report.h"
#include "common/stopping.h"
#include "common/whole_model.h"
#include "util/clock.h"
#include "util/text.h"

enum {
    OWN_MAX_TOKENS,
    OWN_STOP,
    OWN_LOGITS,
    OWN_TEMPERATURE,
    OWN_TOP_K,
    OWN_TOP_P,
    OWN_MIN_P,
    OWN_PENALTY,
    OWN_PENALTY_WINDOW,
    OWN_COUNT
};
enum { DEFAULT_MAX_TOKENS = 64 };

static const option_row OWN[OWN_COUNT] = {
    {"max-tokens", "N", "print up to N new ids (default 64)", NULL},
    {"stop", "LIST", "end after any of these ids (default: none)", NULL},
    {"logits", "FILE", "write `token_ids` and `logits` as safetensors", NULL},
    {"temperature", "T", "sample (default 0: greedy; 1 with any of the next three)", NULL},
    {"top-k", "K", "keep the K likeliest ids", NULL},
    {"top-p", "P", "keep the fewest ids that hold this share", NULL},
    {"min-p", "P", "keep ids at least P times as likely as the best", NULL},
    {"repeat-penalty", "F", "weaken the logits of the ids so far by this factor", NULL},
    {"repeat-window", "N", "count only the last N ids for that (default: all)", NULL}};

typedef struct job {
    whole_model load;
    vkmoe_sampling sampling;
    uint32_t max_tokens, context;
    vkmoe_ids stops;
    int32_t *ids; /* the prompt and the new ones */
    uint32_t count;
    float *logits; /* with --logits, a row for each id that has been fed */
    bool stopped;  /* by a stop id */
    double prompt_seconds, decode_seconds;
} job;

static int parse_float(const options *given, uint32_t id, double least, double most, float *value) {
    double number = *value;
    TRY(parse_real(&OWN[id], given->own[id], least, most, &number));
    *value = (float)number;
    return EXIT_OK;
}

static int parse_sampling(const options *given, vkmoe_sampling *s) {
    const char *const *own = given->own;
    if (own[OWN_PENALTY_WINDOW] && !own[OWN_PENALTY])
        return MISUSE("--repeat-window goes with --repeat-penalty");
    s->seed = given->seed;
    s->temperature = own[OWN_TOP_K] || own[OWN_TOP_P] || own[OWN_MIN_P] ? 1 : 0;
    TRY(parse_float(given, OWN_TEMPERATURE, 0, 1000, &s->temperature));
    TRY(parse_count(&OWN[OWN_TOP_K], own[OWN_TOP_K], 0, VKMOE_MAX_VOCABULARY, &s->top_k));
    /* The library would take a share or a penalty of 0 to mean none. */
    TRY(parse_float(given, OWN_TOP_P, 1e-6, 1, &s->top_p));
    TRY(parse_float(given, OWN_MIN_P, 0, 1, &s->min_p));
    TRY(parse_float(given, OWN_PENALTY, 1e-3, 1000, &s->repetition_penalty));
    return parse_count(&OWN[OWN_PENALTY_WINDOW], own[OWN_PENALTY_WINDOW], 1, VKMOE_MAX_CONTEXT,
                       &s->repetition_window);
}

static int parse(job *work) {
    const options *given = work->load.given;
    const char *logits = given->own[OWN_LOGITS];
    TRY(whole_model_check_usage(given, "generate"));
    TRY(ids_check_usage("stop", given->own[OWN_STOP]));
    work->max_tokens = DEFAULT_MAX_TOKENS;
    TRY(parse_count(&OWN[OWN_MAX_TOKENS], given->own[OWN_MAX_TOKENS], 0, INT32_MAX,
                    &work->max_tokens));
    if (logits && vkmoe_text_ends_with(logits, ".npy"))
        return MISUSE("--logits writes safetensors, so its name must not end in .npy");
    return parse_sampling(given, &work->sampling);
}

static uint32_t new_count(const job *work) { return work->count - work->load.input.count; }

static int fail_full(const job *work) {
    const uint32_t prompt = work->load.input.count, wanted = prompt + work->max_tokens;
    const char *source = GIVEN(work->load.given, CONTEXT)     ? "as --context says"
                         : work->context == VKMOE_MAX_CONTEXT ? "vkmoe's limit"
                                                              : "as the model was trained";
    return FAIL("the context is full at %u ids (%s), and a prompt of %u with %u new ids needs %u; "
                "see --context and --max-tokens",
                work->context, source, prompt, work->max_tokens, wanted);
}

/* A job that cannot fit fails at once. One that a stop id may end in time is given the chance. */
static int choose_context(job *work) {
    const uint32_t trained = work->load.weights->architecture.trained_context;
    const uint32_t prompt = work->load.input.count, wanted = prompt + work->max_tokens;
    const uint32_t most = trained && trained < VKMOE_MAX_CONTEXT ? trained : VKMOE_MAX_CONTEXT;
    work->context = work->load.given->capacity.context;
    if (!work->context) work->context = wanted < most ? wanted : most;
    const bool may_fit = wanted <= work->context || (work->stops.count && prompt < work->context);
    return may_fit ? EXIT_OK : fail_full(work);
}

static int allocate(job *work) {
    const vkmoe_ids *prompt = &work->load.input;
    const uint32_t wanted = prompt->count + work->max_tokens;
    const size_t most = wanted < work->context ? wanted : work->context,
                 row_bytes = work->load.weights->architecture.vocabulary * sizeof(float);
    work->ids = calloc(most, sizeof *work->ids);
    if (!work->ids) return FAIL("out of host memory");
    memcpy(work->ids, prompt->ids, prompt->count * sizeof *work->ids);
    work->count = prompt->count;
    if (!work->load.given->own[OWN_LOGITS]) return EXIT_OK;
    work->logits = calloc(most, row_bytes);
    if (work->logits) return EXIT_OK;
    return FAIL("out of host memory for %s of logits", bytes_line(most * row_bytes).text);
}

/* Feeds the ids that the model does not hold yet, and with `sampling` appends the next. */
static int feed(job *work, bool sampling, double *seconds) {
    vkmoe_error error;
    uint32_t held;
    vkmoe_model_get_ids(work->load.model, 0, &held);
    /* No file has the logits of the last id, so it is fed only to choose another. */
    vkmoe_feed next = {.ids = work->ids + held,
                       .count = work->count - held - !sampling,
                       .sampling = work->sampling,
                       .next_id = sampling ? work->ids + work->count : NULL};
    if (work->logits) {
        next.logits = work->logits + (size_t)held * work->load.weights->architecture.vocabulary;
        next.logit_rows = next.count;
    }
    const double start = vkmoe_now();
    if (next.count) TRY_LIBRARY(vkmoe_model_feed(work->load.model, &next, 1, &error));
    *seconds += vkmoe_seconds_since(start);
    work->count += sampling;
    return EXIT_OK;
}

/* Returns whether to go on. */
static bool take_new_id(job *work) {
    const int32_t id = work->ids[work->count - 1];
    if (GIVEN(work->load.given, JSON)) {
        stopping_defer(); /* so that the ids so far get printed */
        progress_show("%u of %u new ids", new_count(work), work->max_tokens);
    } else {
        progress_clear();
        printf("%s%d", new_count(work) > 1 ? "," : "", id);
        if (fflush(stdout)) return false;
    }
    for (uint32_t i = 0; i < work->stops.count; i++) work->stopped |= id == work->stops.ids[i];
    return !work->stopped && new_count(work) < work->max_tokens && work->count < work->context &&
           !stopping_is_due();
}

static int run_model(job *work) {
    progress_show("running the prompt");
    TRY(feed(work, work->max_tokens > 0, &work->prompt_seconds));
    while (work->max_tokens && take_new_id(work)) TRY(feed(work, true, &work->decode_seconds));
    return EXIT_OK;
}

static void print_rates(const job *work) {
    const uint32_t prompt = work->load.input.count, made = new_count(work);
    const vkmoe_counters counted = traffic_count(work->load.device);
    const line traffic = traffic_line(&counted, 1);
    line rates = line_of("loaded in %.2f s; prompt: %s, %.1f tokens/s", work->load.load_seconds,
                         plural_line(prompt, "token").text, prompt / work->prompt_seconds);
    /* The first new id comes with the prompt. */
    if (made > 1)
        line_append(&rates, "; decoding: %.1f tokens/s", (made - 1) / work->decode_seconds);
    if (traffic.text[0]) line_append(&rates, "; %s", traffic.text);
    complain("%s", rates.text);
}

static void print_document(const job *work, const char *ending) {
    json_object *document = whole_model_json(&work->load);
    put_count(document, "prompt_tokens", work->load.input.count);
    json_object *ids = put_list(document, "ids");
    for (uint32_t i = work->load.input.count; i < work->count; i++)
        add_child(ids, json_object_new_int(work->ids[i]));
    put_text(document, "ended_by", ending);
    put_number(document, "prompt_seconds", work->prompt_seconds);
    put_number(document, "decode_seconds", work->decode_seconds);
    add_members(put_list(document, "placement"), work->load.device);
    print_json(document);
}

/* The ids so far are printed however the run ended. */
static int finish(const job *work, int code) {
    vkmoe_error error;
    const bool complete = work->stopped || new_count(work) == work->max_tokens;
    const char *ending = code != EXIT_OK     ? "failure"
                         : work->stopped     ? "stop"
                         : complete          ? "max-tokens"
                         : stopping_is_due() ? "signal"
                                             : "context";
    if (GIVEN(work->load.given, JSON)) print_document(work, ending);
    else if (new_count(work)) print_line("%s", "");
    stopping_resume();
    if (code != EXIT_OK || ferror(stdout)) return EXIT_FAILED;
    if (!GIVEN(work->load.given, JSON)) print_rates(work);
    if (work->logits)
        TRY_LIBRARY(vkmoe_logits_write(work->load.given->own[OWN_LOGITS], work->ids, work->count,
                                       work->logits, work->load.weights->architecture.vocabulary,
                                       &error));
    return complete ? EXIT_OK : fail_full(work);
}

static int run(job *work) {
    const options *given = work->load.given;
    TRY(parse(work));
    TRY(overwrite_check_logits(given->own[OWN_LOGITS], given->input));
    TRY(whole_model_read(&work->load));
    TRY(whole_model_read_input(&work->load));
    TRY(whole_model_parse_ids(&work->load, "stop", given->own[OWN_STOP], &work->stops));
    TRY(choose_context(work));
    TRY(allocate(work));
    vkmoe_model_capacity capacity = given->capacity;
    capacity.context = work->context;
    TRY(whole_model_load(&work->load, capacity));
    return finish(work, run_model(work));
}

static int generate(const options *given) {
    job work = {.load.given = given};
    const int code = run(&work);
    whole_model_free(&work.load);
    vkmoe_ids_free(&work.stops);
    free(work.ids);
    free(work.logits);
    return code;
}

const command GENERATE_COMMAND = {
    .name = "generate",
    .summary = "Continue token ids with a whole model",
    .usage = WHOLE_MODEL_USAGE,
    .details = "MODEL is a Hugging Face folder, any file in one, or any part of a GGUF.\n"
               "The new ids are printed as they come, with commas between. The context is what\n"
               "the prompt and the new ids need, up to the one that the model was trained on.\n"
               "With --logits, the file has a row of logits for every id but the last.",
    .example = "DeepSeek-V2-Lite/ --ids 1,2,3 --max-tokens 32",
    .model = MODEL_REQUIRED,
    .accepted = WHOLE_MODEL_OPTIONS | OPTION_BIT(SEED),
    .own = OWN,
    .own_count = OWN_COUNT,
    .run = generate,
};

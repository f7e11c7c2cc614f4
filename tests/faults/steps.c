#include "faults/steps.h"

#include "faults/injector.h"
#include "util/error.h"
#include <math.h>
#include <stdio.h>

static const vkmoe_description DESCRIPTION = {.hidden = HIDDEN,
                                              .experts = EXPERTS,
                                              .top_k = TOP_K,
                                              .routed.width = 16,
                                              .shared.width = 16,
                                              .selection_biased = true};
static const vkmoe_switches ONE_MORE = {{VKMOE_EXTENSION_SWITCHES, NULL}, .top_k = TOP_K + 1};

static vkmoe_batch batch_of(world *w, uint32_t tokens) {
    for (size_t i = 0; i < VKMOE_COUNT(w->output); i++) w->output[i] = NAN;
    return (vkmoe_batch){.tokens = tokens,
                         .input = w->input,
                         .output = w->output,
                         .expert_ids = w->expert_ids,
                         .expert_weights = w->expert_weights};
}

static vkmoe_status run(world *w, vkmoe_layer *layer, uint32_t tokens, vkmoe_error *error) {
    w->batch = batch_of(w, tokens);
    return vkmoe_layer_run(layer, &w->batch, error);
}

static double size_of(const float *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += fabsf(values[i]);
    return sum;
}

static vkmoe_status generate(world *w, vkmoe_error *error) {
    vkmoe_values_generate(1, w->input, VKMOE_COUNT(w->input));
    VKMOE_TRY(vkmoe_weights_generate(&DESCRIPTION, NULL, &w->weights, error));
    vkmoe_matrix_decode_row(&w->weights->experts[EXPERTS - 1].up, 0, w->output);
    w->figure = size_of(w->output, HIDDEN);
    return VKMOE_OK;
}

static vkmoe_status open_device(world *w, vkmoe_error *error) {
    vkmoe_memory_params memory = {.head.type = VKMOE_EXTENSION_MEMORY};
    if (w->placement->budget) VKMOE_TRY(vkmoe_memory_parse(w->placement->budget, &memory, error));
    const vkmoe_device_params params = {.device = w->placement->devices, .next = &memory.head};
    VKMOE_TRY(vkmoe_device_open(&params, &w->device, error));
    w->figure = vkmoe_device_count_members(w->device);
    return VKMOE_OK;
}

static vkmoe_status load(world *w, vkmoe_error *error) {
    return vkmoe_layer_load(w->device, w->weights, NULL, &w->layer, error);
}

static vkmoe_status list_and_estimate(world *w, vkmoe_error *error) {
    static vkmoe_device_info devices[VKMOE_MAX_DEVICES];
    uint32_t count;
    vkmoe_fit fits[2];
    VKMOE_TRY(vkmoe_devices_list(devices, &count, error));
    VKMOE_TRY(vkmoe_fit_estimate(&DESCRIPTION, 1, NULL, NULL, 2, fits, error));
    w->figure = count + (double)fits[1].experts;
    return VKMOE_OK;
}

static vkmoe_status use_reference(world *w, vkmoe_error *error) {
    static vkmoe_balance balance;
    static vkmoe_drops drops;
    const vkmoe_batch batch = batch_of(w, TOKENS);
    const vkmoe_scored_routing routing = {
        .tokens = TOKENS, .scores = w->input, .expert_ids = w->expert_ids};
    vkmoe_verdict verdict;
    VKMOE_TRY(vkmoe_reference_run(w->weights, &batch, error));
    VKMOE_TRY(vkmoe_reference_verify(w->weights, &batch, &verdict, error));
    VKMOE_TRY(vkmoe_reference_balance(&DESCRIPTION, NULL, &routing, &balance, error));
    VKMOE_TRY(vkmoe_reference_drop(&DESCRIPTION, NULL, &routing, (vkmoe_capacity){1, false}, &drops,
                                   error));
    w->figure = verdict.passed + balance.pairs + drops.dropped_pairs;
    return VKMOE_OK;
}

static vkmoe_status use_folder(world *w, vkmoe_error *error) {
    const vkmoe_tuning defaults = {.head.type = VKMOE_EXTENSION_TUNING};
    VKMOE_TRY(vkmoe_device_use_folder(w->device, w->folder, error));
    VKMOE_TRY(vkmoe_device_save_tuning(w->device, &DESCRIPTION, &defaults, error));
    char path[1024];
    snprintf(path, sizeof path, "%s", vkmoe_device_get_tuning_path(w->device));
    VKMOE_TRY(vkmoe_device_load_tuning(w->device, path, error));
    w->figure = vkmoe_device_count_tuned(w->device);
    return load(w, error);
}

static vkmoe_status run_few(world *w, vkmoe_error *error) { return run(w, w->layer, 1, error); }

static vkmoe_status run_many(world *w, vkmoe_error *error) {
    return run(w, w->layer, TOKENS, error);
}

static vkmoe_status run_switched(world *w, vkmoe_error *error) {
    w->batch = batch_of(w, 1), w->batch.next = &ONE_MORE.head;
    return vkmoe_layer_run(w->layer, &w->batch, error);
}

/* Loads a second layer, and destroys it. The first is then run in the room that is left. */
static vkmoe_status visit(world *w, const vkmoe_layer_params *params, vkmoe_error *error) {
    vkmoe_layer *guest;
    VKMOE_TRY(vkmoe_layer_load(w->device, w->weights, params, &guest, error));
    vkmoe_layer_destroy(guest);
    return run_few(w, error);
}

/* Under a budget, its experts take all the slots, and the first layer's move out. */
static vkmoe_status crowd(world *w, vkmoe_error *error) {
    static const double LOADS[EXPERTS] = {1, 1, 1, 1, 1, 1, 1, 1};
    const vkmoe_placement_params hot = {{VKMOE_EXTENSION_PLACEMENT, NULL}, LOADS, NULL};
    return visit(w, &(vkmoe_layer_params){.next = &hot.head}, error);
}

static vkmoe_status borrow(world *w, vkmoe_error *error) {
    return visit(w, &(vkmoe_layer_params){.experts_of = w->layer}, error);
}

static vkmoe_status run_given(world *w, uint32_t tokens, uint32_t first, uint32_t experts,
                              vkmoe_error *error) {
    w->batch = batch_of(w, tokens), w->batch.flags = VKMOE_FORWARD_GIVEN_ROUTING;
    for (uint32_t i = 0; i < tokens * TOP_K; i++)
        w->expert_ids[i] = (int32_t)(first + i % experts), w->expert_weights[i] = 1;
    return vkmoe_layer_run(w->layer, &w->batch, error);
}

vkmoe_status world_run_every_expert(world *w, uint32_t tokens, vkmoe_error *error) {
    return run_given(w, tokens, 0, EXPERTS, error);
}

/* Picks the last expert until it is resident, which leaves that exchange in the queue. */
static vkmoe_status shift_routing(world *w, vkmoe_error *error) {
    for (uint32_t i = 0; i < 8 && !vkmoe_layer_get_seat(w->layer, EXPERTS - 1).resident; i++)
        VKMOE_TRY(run_given(w, 4, EXPERTS - 1, 1, error));
    /* Memory that stays short keeps it out, and the result is right all the same. */
    w->figure = vkmoe_layer_get_seat(w->layer, EXPERTS - 1).resident ||
                (injector.failed && injector.kind == FAULT_LASTING);
    return w->batch.tokens ? VKMOE_OK : run_few(w, error);
}

static vkmoe_status time_chain(world *w, vkmoe_error *error) {
    vkmoe_layer *const layers[] = {w->layer, w->layer};
    const vkmoe_batch batch = batch_of(w, 2);
    double seconds[VKMOE_PASS_COUNT];
    VKMOE_TRY((w->placement->devices ? vkmoe_chain_time : vkmoe_chain_time_passes)(
        layers, 2, &batch, seconds, 1, error));
    w->figure = size_of(w->output, 2 * HIDDEN);
    return VKMOE_OK;
}

static vkmoe_status measure(world *w, vkmoe_error *error) {
    vkmoe_ceilings ceilings;
    injector.muted = true;
    vkmoe_status status = vkmoe_device_measure(w->device, &ceilings, error);
    if (status == VKMOE_OK) status = vkmoe_device_measure_host(w->device, &w->figure, error);
    injector.muted = false;
    return status;
}

static vkmoe_status balance_with(world *w, vkmoe_balancer *balancer, vkmoe_error *error) {
    static vkmoe_drops drops;
    const uint32_t lengths[] = {1, 3};
    const vkmoe_balancing asked = {
        .sequences = {2, lengths}, .capacity = {1, false}, .drops = &drops};
    vkmoe_batch batch = batch_of(w, 4);
    float own[EXPERTS], moved[EXPERTS];
    vkmoe_matrix_decode_row(&w->weights->selection_bias, 0, own);
    VKMOE_TRY(vkmoe_layer_set_bias(w->layer, own, error));
    VKMOE_TRY(vkmoe_balancer_run(balancer, &batch, &asked, error));
    VKMOE_TRY(
        vkmoe_balancer_control(balancer, &batch, &(vkmoe_control){.steps = 1, .rate = 1}, error));
    VKMOE_TRY(vkmoe_layer_get_bias(w->layer, moved, error));
    w->batch = batch, w->batch.flags = VKMOE_FORWARD_GIVEN_ROUTING;
    w->figure = drops.dropped_pairs + size_of(moved, EXPERTS);
    return vkmoe_layer_set_bias(w->layer, own, error);
}

static vkmoe_status balance(world *w, vkmoe_error *error) {
    vkmoe_balancer *balancer;
    VKMOE_TRY(vkmoe_balancer_create(w->layer, NULL, &balancer, error));
    const vkmoe_status status = balance_with(w, balancer, error);
    vkmoe_balancer_destroy(balancer);
    return status;
}

static vkmoe_status ablate(world *w, vkmoe_error *error) {
    vkmoe_ablation row = {.no_shared = true};
    const vkmoe_batch batch = batch_of(w, 1);
    VKMOE_TRY(
        vkmoe_layer_ablate(w->layer, &batch, &(vkmoe_ablate_params){.samples = 1}, &row, 1, error));
    w->figure = row.change;
    return VKMOE_OK;
}

static const int32_t IDS[] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8};
enum { ID_COUNT = VKMOE_COUNT(IDS), VOCABULARY = 10 };

static vkmoe_status generate_model(world *w, vkmoe_error *error) {
    if (w->model_weights) return VKMOE_OK;
    const vkmoe_block blocks[] = {{.mlp = DESCRIPTION}, {.mlp = DESCRIPTION}};
    const vkmoe_architecture architecture = {
        .hidden = HIDDEN,
        .vocabulary = VOCABULARY,
        .layers = VKMOE_COUNT(blocks),
        .norm_epsilon = 1e-5F,
        .attention = {2, 1, 16, 16, .score_scale = 0.25F, .rope = {.size = 16, .base = 100}},
        .blocks = blocks,
        .tied = true};
    return vkmoe_model_weights_generate(&architecture, 0, &w->model_weights, error);
}

static vkmoe_status use_model_reference(world *w, vkmoe_error *error) {
    vkmoe_fit fits[2];
    VKMOE_TRY(generate_model(w, error));
    VKMOE_TRY(vkmoe_reference_run_model(w->model_weights, IDS, ID_COUNT, w->output, error));
    VKMOE_TRY(vkmoe_model_fit_estimate(&w->model_weights->architecture, NULL, NULL, NULL, 2, fits,
                                       error));
    w->figure = size_of(w->output, ID_COUNT * VOCABULARY) + (double)fits[1].experts;
    return VKMOE_OK;
}

/* Feeds what the sequence lacks of its first `length` ids. A failed feed must add none. */
static vkmoe_status feed_to(world *w, uint32_t first, uint32_t length, vkmoe_error *error) {
    uint32_t held;
    vkmoe_model_get_ids(w->model, 0, &held);
    if (held > first) return VKMOE_OK;
    const vkmoe_feed feed = {.ids = IDS + first,
                             .count = length - first,
                             .logits = w->output + first * VOCABULARY,
                             .logit_rows = length - first};
    return vkmoe_model_feed(w->model, &feed, 1, error);
}

/* Tried again, it goes on with the model and the sequence that a failure left. */
static vkmoe_status use_model(world *w, vkmoe_error *error) {
    const vkmoe_model_params params = {.capacity = {.context = ID_COUNT, .step_tokens = 9}};
    VKMOE_TRY(generate_model(w, error));
    if (!w->model)
        VKMOE_TRY(vkmoe_model_load(w->device, w->model_weights, &params, &w->model, error));
    VKMOE_TRY(feed_to(w, 0, ID_COUNT - 1, error));
    vkmoe_model_keep_prefix(w->model, 0, IDS, ID_COUNT - 1);
    VKMOE_TRY(feed_to(w, ID_COUNT - 1, ID_COUNT, error));
    w->figure = size_of(w->output, ID_COUNT * VOCABULARY);
    return vkmoe_model_switch(w->model, &ONE_MORE, false, error);
}

const step STEPS[] = {
    {"generate", generate, NOTHING, false},
    {"open", open_device, WEIGHTS, false},
    {"load", load, DEVICE, false},
    {"list and estimate", list_and_estimate, NOTHING, false},
    {"reference", use_reference, WEIGHTS, false},
    {"folder", use_folder, DEVICE, true},
    {"ceilings", measure, DEVICE, false},
    {"few tokens", run_few, LAYER, false},
    {"many tokens", run_many, LAYER, false},
    {"switches", run_switched, LAYER, false},
    {"second layer", crowd, LAYER, true},
    {"borrowed experts", borrow, LAYER, true},
    {"shifted routing", shift_routing, LAYER, true},
    {"chain", time_chain, LAYER, true},
    {"balancer", balance, LAYER, false},
    {"ablation", ablate, LAYER, true},
    {"model's reference", use_model_reference, NOTHING, false},
    {"model", use_model, DEVICE, true},
};
const uint32_t STEP_COUNT = VKMOE_COUNT(STEPS);

void world_destroy(world *w) {
    vkmoe_layer_destroy(w->layer);
    vkmoe_model_destroy(w->model);
    vkmoe_device_close(w->device);
    vkmoe_model_weights_destroy(w->model_weights);
    vkmoe_weights_destroy(w->weights);
}

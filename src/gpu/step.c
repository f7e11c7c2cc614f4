/* Checks a step, and records its embedding, its layers and its head. */
#include "gpu/forward.h"
#include "gpu/step_attention.h"
#include "gpu/step_products.h"
#include "model/validate.h"

_Static_assert(sizeof(vkmoe_attend_push) <= VKMOE_PUSH_BYTES, "it is too large");

/* One walk serves to check the step, and then to record it. */
typedef struct walk {
    vkmoe_stepping s;
    const vkmoe_step *step;
    bool records;
} walk;

static vkmoe_status find_part(const walk *w, uint32_t part, uint64_t *address, vkmoe_error *error) {
    const vkmoe_model_plan *plan = w->s.plan;
    VKMOE_TRY_IN(vkmoe_range_address(plan->context, "its range", w->step->parts[part],
                                     vkmoe_model_plan_get_part_bytes(plan, part), address, error),
                 "part %u", part);
    return VKMOE_OK;
}

static vkmoe_status embed(walk *w, vkmoe_error *error) {
    vkmoe_stepping *s = &w->s;
    const vkmoe_architecture *m = &s->plan->architecture;
    const uint32_t runs = vkmoe_count_runs(m);
    for (uint32_t i = 0; i < runs; i++) {
        const vkmoe_run run = vkmoe_run_of(m, false, i);
        const uint32_t job = i + 1 < runs ? VKMOE_MODEL_EMBED : VKMOE_MODEL_EMBED_LAST;
        vkmoe_embed_push push = {.tokens = s->inputs, .result = s->state, .first_id = run.first_id};
        VKMOE_TRY(find_part(w, run.part, &push.weights, error));
        const uint32_t columns = VKMOE_PIECE * s->plan->kernels[job].constants.THREADS;
        if (w->records)
            VKMOE_STEP_DISPATCH(s, job, push, s->shape.tokens, VKMOE_CEIL(m->hidden, columns), 1);
    }
    vkmoe_recording_require_barrier(&s->recording);
    return VKMOE_OK;
}

/* The kernels for a few tokens norm them as they read them. Only the f32 mat-vec needs normed rows,
 * which are then made beside the router's product. */
static void record_mlp(vkmoe_stepping *s, const vkmoe_plan *plan, const vkmoe_forward *forward,
                       vkmoe_forward_addresses *at, vkmoe_norm norm, uint64_t wanted) {
    const bool norms = s->shape.tokens <= plan->choice.few_tokens && plan->choice.few_norms;
    const vkmoe_norm_push push = {norm, s->state,
                                  wanted ? wanted : vkmoe_in_scratch(s, s->at.normed), 0};
    const bool needed = !norms || plan->choice.few_arithmetic == VKMOE_IN_F32;
    if (needed || wanted) VKMOE_STEP_DISPATCH(s, VKMOE_MODEL_NORM, push, s->shape.tokens, 1, 1);
    if (needed) at->expert_input = push.result;
    if (norms) at->norm = norm;
    else at->input = push.result, vkmoe_recording_require_barrier(&s->recording);
    vkmoe_forward_emit(plan, &s->recording, forward, at);
}

static vkmoe_status check_mlp_plan(const vkmoe_model_plan *plan, const vkmoe_plan *mlp,
                                   uint32_t layer, vkmoe_error *error) {
    const uint32_t hidden = plan->architecture.hidden;
    if (!mlp || mlp->context != plan->context ||
        !vkmoe_descriptions_equal(&mlp->unswitched, &plan->blocks[layer].mlp))
        return VKMOE_REFUSE(error, "plan is not of this context and of the MLP's description");
    if (mlp->tokens.float16 || mlp->tokens.input_stride != hidden ||
        mlp->tokens.output_stride != hidden)
        return VKMOE_REFUSE(error, "plan is not for packed f32 tokens");
    return VKMOE_OK;
}

static vkmoe_status layer_of(walk *w, uint32_t layer, vkmoe_error *error) {
    vkmoe_stepping *s = &w->s;
    const vkmoe_model_plan *plan = s->plan;
    const vkmoe_step_layer *given = &w->step->layers[layer];
    const vkmoe_forward forward = {.tokens = s->shape.tokens,
                                   .flags = VKMOE_FORWARD_RESIDUAL |
                                            (w->step->no_shared ? VKMOE_FORWARD_NO_SHARED : 0),
                                   .router = given->router,
                                   .table = given->table,
                                   .scratch = w->step->mlp_scratch,
                                   .input = w->step->state,
                                   .output = w->step->state,
                                   .expert_ids = given->expert_ids};
    uint64_t part, cache, mlp_input = 0;
    vkmoe_forward_addresses at;
    VKMOE_TRY(find_part(w, layer, &part, error));
    VKMOE_TRY(vkmoe_range_address(plan->context, "cache", given->cache, plan->sizes.cache_bytes,
                                  &cache, error));
    if (given->mlp_input.buffer)
        VKMOE_TRY(vkmoe_range_address(plan->context, "mlp_input", given->mlp_input,
                                      4ULL * s->shape.tokens * plan->architecture.hidden,
                                      &mlp_input, error));
    VKMOE_TRY(check_mlp_plan(plan, given->plan, layer, error));
    VKMOE_TRY_IN(vkmoe_forward_check(given->plan, &forward, &at, error), "the MLP");
    if (!w->records) return VKMOE_OK;
    vkmoe_recording_begin_label(&s->recording, "attention");
    vkmoe_record_attention(s, layer, part, cache);
    vkmoe_recording_end_label(&s->recording);
    const uint32_t norm_at = vkmoe_block_layout_of(&plan->architecture, layer).mlp_norm;
    record_mlp(s, given->plan, &forward, &at,
               (vkmoe_norm){part + 4ULL * norm_at, plan->architecture.norm_epsilon, 0}, mlp_input);
    return VKMOE_OK;
}

/* The runs of a head so large that it has more take their operand anew. */
enum { RUNS_AT_ONCE = 16 };

static vkmoe_status head(walk *w, vkmoe_error *error) {
    vkmoe_stepping *s = &w->s;
    const vkmoe_architecture *m = &s->plan->architecture;
    const uint32_t outputs = s->shape.outputs, runs = vkmoe_count_runs(m);
    const vkmoe_norm_push norm = {{s->ends, m->norm_epsilon, 0},
                                  s->state,
                                  vkmoe_in_scratch(s, s->at.normed),
                                  s->inputs + s->input_at.draws};
    if (w->records) VKMOE_STEP_DISPATCH(s, VKMOE_MODEL_NORM, norm, outputs, 1, 1);
    vkmoe_recording_require_barrier(&s->recording);
    vkmoe_product_use uses[RUNS_AT_ONCE];
    for (uint32_t i = 0; i < runs; i++) {
        const vkmoe_run run = vkmoe_run_of(m, true, i);
        vkmoe_product_use *use = &uses[i % RUNS_AT_ONCE];
        *use = (vkmoe_product_use){run.product, 0, s->logits + 4ULL * run.first_id};
        VKMOE_TRY(find_part(w, run.part, &use->weights, error));
        if (w->records && (i + 1 == runs || (i + 1) % RUNS_AT_ONCE == 0))
            vkmoe_record_products(s, outputs, norm.result, (vkmoe_norm){0}, uses,
                                  i % RUNS_AT_ONCE + 1);
    }
    const vkmoe_sample_push push = {s->logits, norm.draws, s->predictions};
    if (w->records) VKMOE_STEP_DISPATCH(s, VKMOE_MODEL_SAMPLE, push, outputs, 1, 1);
    return VKMOE_OK;
}

static uint32_t end_layer(const vkmoe_model_plan *plan, const vkmoe_step *step) {
    return step->layer_count ? step->first_layer + step->layer_count : plan->architecture.layers;
}

static bool has_head(const vkmoe_model_plan *plan, const vkmoe_step *step) {
    return end_layer(plan, step) == plan->architecture.layers && step->shape.outputs;
}

static vkmoe_status take_walk(walk *w, vkmoe_error *error) {
    if (!w->step->first_layer) VKMOE_TRY(embed(w, error));
    for (uint32_t i = w->step->first_layer; i < end_layer(w->s.plan, w->step); i++)
        VKMOE_TRY_IN(layer_of(w, i, error), "layer %u", i);
    return has_head(w->s.plan, w->step) ? head(w, error) : VKMOE_OK;
}

/* Enough to keep every dispatch within the ranges, if the inputs are those of this shape. */
static bool is_possible(const vkmoe_model_plan *plan, const vkmoe_step_shape *shape) {
    const vkmoe_model_capacity *c = &plan->sizes.capacity;
    const uint32_t tiles = shape->attention[VKMOE_SHAPE_TILES];
    return shape->tokens && shape->tokens <= c->step_tokens &&
           shape->outputs <= VKMOE_MIN(shape->tokens, c->step_outputs) &&
           !tiles == (shape->attention[VKMOE_SHAPE_DECODING] != 0) &&
           tiles <= vkmoe_most_attention_tiles(&plan->architecture.attention, shape->tokens,
                                               c->sequences) &&
           shape->input_bytes >= vkmoe_input_layout_of(shape->tokens, tiles, shape->outputs).seen;
}

static vkmoe_status find_ranges(const vkmoe_model_plan *plan, const vkmoe_step *step,
                                vkmoe_stepping *at, vkmoe_error *error) {
    const vkmoe_architecture *m = &plan->architecture;
    const vkmoe_step_shape *shape = &step->shape;
    if (!is_possible(plan, shape))
        return VKMOE_REFUSE(error, "shape is not one that vkmoe_step_prepare gave for this plan");
    VKMOE_TRY(vkmoe_count_validate("first_layer", step->first_layer, 0, m->layers - 1, error));
    VKMOE_TRY(vkmoe_count_validate("layer_count", step->layer_count, 0,
                                   m->layers - step->first_layer, error));
    at->at = vkmoe_step_scratch_of(m, shape->tokens);
    at->input_at =
        vkmoe_input_layout_of(shape->tokens, shape->attention[VKMOE_SHAPE_TILES], shape->outputs);
    VKMOE_FIND(step, true, inputs, shape->input_bytes);
    VKMOE_FIND(step, true, state, 4ULL * shape->tokens * m->hidden);
    VKMOE_FIND(step, true, scratch, 4 * at->at.end);
    VKMOE_FIND(step, has_head(plan, step), logits,
               4ULL * shape->outputs * plan->sizes.logit_stride);
    VKMOE_FIND(step, has_head(plan, step), predictions, shape->outputs * sizeof(vkmoe_prediction));
    return VKMOE_OK;
}

vkmoe_status vkmoe_step_record(const vkmoe_model_plan *plan, VkCommandBuffer commands,
                               const vkmoe_step *step, vkmoe_error *error) {
    VKMOE_REQUIRE(step, error);
    VKMOE_REQUIRE(step->parts, error);
    VKMOE_REQUIRE(step->layers, error);
    VKMOE_TRY(vkmoe_extensions_validate("the step", step->next, error));
    walk w = {{plan, {.context = plan->context, .commands = commands}, .shape = step->shape},
              step,
              false};
    VKMOE_TRY(find_ranges(plan, step, &w.s, error));
    VKMOE_TRY(find_part(&w, plan->architecture.layers, &w.s.ends, error));
    VKMOE_TRY(take_walk(&w, error));
    w.records = true;
    return take_walk(&w, error);
}

/* Forwards with statistics and capacity limits, and the bias controller. */
#include "lab/runtime/balance_job.h"

#include "model/validate.h"
#include "runtime/placement/pool.h"
#include "runtime/plans.h"
#include <stdlib.h>

vkmoe_status vkmoe_balancer_create(vkmoe_layer *layer, const vkmoe_balance_params *params,
                                   vkmoe_balancer **balancer, vkmoe_error *error) {
    VKMOE_REQUIRE(balancer, error);
    *balancer = NULL;
    VKMOE_REQUIRE(layer, error);
    /* Without `devices`, devices_kept can only be judged under a batch's switches. */
    vkmoe_balance_params checked = params ? *params : (vkmoe_balance_params){0};
    if (!checked.devices) checked.devices_kept = 0;
    VKMOE_TRY(vkmoe_balance_params_resolve(&checked, &layer->description, &checked, error));
    vkmoe_balancer *made = calloc(1, sizeof *made);
    if (!made) return VKMOE_FAIL_MEMORY(error);
    made->layer = layer;
    if (params) made->params = *params;
    *balancer = made;
    return VKMOE_OK;
}

void vkmoe_balancer_destroy(vkmoe_balancer *balancer) {
    if (!balancer) return;
    vkmoe_balance_plan_destroy(balancer->plan);
    vkmoe_buffer_release(balancer->layer->device, &balancer->work);
    vkmoe_buffer_release(balancer->layer->device, &balancer->host);
    free(balancer);
}

/* Checks the batch and the rate, and starts a job for the layer as the batch varies it. */
static vkmoe_status begin(vkmoe_balancer *balancer, const vkmoe_batch *batch, float rate,
                          vkmoe_balance_job *s, vkmoe_error *error) {
    const vkmoe_layer *layer = balancer->layer;
    if (batch->flags & VKMOE_FORWARD_GIVEN_ROUTING)
        return VKMOE_REFUSE(error, "a batch with given routing has no scores to balance");
    int32_t unused_id;
    float unused_weight;
    vkmoe_batch checked = *batch; /* whose routing need not be asked for */
    checked.expert_ids = &unused_id, checked.expert_weights = &unused_weight;
    VKMOE_TRY(vkmoe_batch_validate(&layer->description, &checked, error));
    VKMOE_TRY(vkmoe_amount_validate("rate", rate, error));
    vkmoe_range bias;
    if (rate != 0) VKMOE_TRY(vkmoe_bias_locate(&layer->description, layer->router, &bias, error));
    *s = (vkmoe_balance_job){.balancer = balancer};
    return vkmoe_layer_vary(layer, batch->next, &s->layer, error);
}

static vkmoe_status run_in_one(vkmoe_balance_job *s, const vkmoe_batch *batch,
                               const vkmoe_balancing *asked, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_balance_job_prepare(s, batch, batch->tokens, error));
    VKMOE_TRY(vkmoe_balance_job_run(s, 0, batch->tokens, asked->rate, asked->balance, error));
    return s->keeps_pairs ? vkmoe_balance_job_drop(s, batch, asked->capacity, asked->drops, error)
                          : VKMOE_OK;
}

/* Routes the whole batch first, and then runs its experts as any batch's. */
static vkmoe_status run_in_two(vkmoe_balance_job *s, const vkmoe_batch *batch,
                               const vkmoe_balancing *asked, vkmoe_error *error) {
    const size_t pairs = (size_t)batch->tokens * s->layer.description.top_k;
    int32_t *own_ids = batch->expert_ids ? NULL : calloc(pairs + 1, sizeof *own_ids);
    float *own_weights = batch->expert_weights ? NULL : calloc(pairs + 1, sizeof *own_weights);
    vkmoe_batch part = *batch;
    if (own_ids) part.expert_ids = own_ids;
    if (own_weights) part.expert_weights = own_weights;
    part.flags = VKMOE_FORWARD_ROUTE_ONLY;
    vkmoe_status status = part.expert_ids && part.expert_weights
                              ? run_in_one(s, &part, asked, error)
                              : VKMOE_FAIL_MEMORY(error);
    part.flags = batch->flags | VKMOE_FORWARD_GIVEN_ROUTING;
    if (status == VKMOE_OK) status = vkmoe_layer_run(s->balancer->layer, &part, error);
    free(own_ids);
    free(own_weights);
    return status;
}

vkmoe_status vkmoe_balancer_run(vkmoe_balancer *balancer, const vkmoe_batch *batch,
                                const vkmoe_balancing *balancing, vkmoe_error *error) {
    VKMOE_REQUIRE(balancer, error);
    VKMOE_REQUIRE(batch, error);
    VKMOE_REQUIRE(balancing, error);
    VKMOE_TRY(vkmoe_extensions_validate("the balancing", balancing->next, error));
    VKMOE_TRY(vkmoe_sequences_validate(balancing->sequences, batch->tokens, error));
    vkmoe_balance_job s;
    vkmoe_limit limit;
    VKMOE_TRY(begin(balancer, batch, balancing->rate, &s, error));
    VKMOE_TRY(
        vkmoe_limit_of(&s.layer.description, 1, balancing->capacity, batch->tokens, &limit, error));
    s.sequences = balancing->sequences, s.keeps_pairs = balancing->capacity.factor != 0;
    if (balancing->drops) *balancing->drops = (vkmoe_drops){0};
    const bool at_once = batch->flags & VKMOE_FORWARD_ROUTE_ONLY ||
                         (!s.keeps_pairs && vkmoe_layer_is_whole(balancer->layer));
    return (at_once ? run_in_one : run_in_two)(&s, batch, balancing, error);
}

vkmoe_status vkmoe_balancer_control(vkmoe_balancer *balancer, const vkmoe_batch *batch,
                                    const vkmoe_control *control, vkmoe_error *error) {
    VKMOE_REQUIRE(balancer, error);
    VKMOE_REQUIRE(batch, error);
    VKMOE_REQUIRE(control, error);
    VKMOE_TRY(vkmoe_extensions_validate("the control", control->next, error));
    const uint32_t tokens = control->step_tokens ? control->step_tokens : batch->tokens;
    if (tokens > batch->tokens)
        return VKMOE_REFUSE(error, "step_tokens is %u, but there are only %u tokens", tokens,
                            batch->tokens);
    const float rate = control->rate != 0 ? control->rate : VKMOE_BIAS_RATE;
    const vkmoe_batch routed = {.tokens = batch->tokens,
                                .flags = VKMOE_FORWARD_ROUTE_ONLY,
                                .input = batch->input,
                                .token_ids = batch->token_ids,
                                .next = batch->next};
    vkmoe_balance_job s;
    VKMOE_TRY(begin(balancer, &routed, rate, &s, error));
    VKMOE_TRY(vkmoe_balance_job_prepare(&s, &routed, tokens, error));
    const uint64_t runs = tokens ? batch->tokens / tokens : 1;
    vkmoe_balance balance;
    for (uint64_t step = 0; step < control->steps; step++) {
        const uint32_t first = (uint32_t)((control->first_step + step) % runs) * tokens;
        VKMOE_TRY(vkmoe_balance_job_run(&s, first, tokens, rate,
                                        control->max_violations ? &balance : NULL, error));
        if (control->max_violations) control->max_violations[step] = balance.max_violation;
    }
    return VKMOE_OK;
}

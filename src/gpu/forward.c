/* Checks a forward, cuts it into chunks that fit the scratch and the device's limits, and takes
 * each through the passes. */
#include "gpu/forward.h"

#include "gpu/passes.h"
#include "model/validate.h"

#include <inttypes.h>

typedef vkmoe_forward_addresses addresses;

const char *vkmoe_pass_name(vkmoe_pass pass) {
    static const char *const NAMES[] = {"score", "select", "bucket", "up", "down", "combine"};
    return (uint32_t)pass < VKMOE_COUNT(NAMES) ? NAMES[pass] : NULL;
}

static uint64_t value_bytes(const vkmoe_plan *plan) { return plan->tokens.float16 ? 2 : 4; }

/* Up to the last word of the last token. */
static uint64_t rows_bytes(const vkmoe_plan *plan, uint64_t rows, uint32_t stride) {
    return VKMOE_ROUND_UP(((rows - 1) * stride + plan->description.hidden) * value_bytes(plan), 4U);
}

/* An output may be the input, lie apart from it, or with the same stride lie between its rows. */
static bool clashes(const vkmoe_plan *plan, const addresses *at, uint64_t first, uint64_t tokens) {
    const uint64_t input_stride = plan->tokens.input_stride * value_bytes(plan),
                   output_stride = plan->tokens.output_stride * value_bytes(plan);
    const uint64_t input = at->input + first * input_stride,
                   output = at->output + first * output_stride;
    if (input >= output + rows_bytes(plan, tokens, plan->tokens.output_stride) ||
        output >= input + rows_bytes(plan, tokens, plan->tokens.input_stride))
        return false;
    if (input_stride != output_stride) return true;
    const uint64_t apart = (VKMOE_MAX(input, output) - VKMOE_MIN(input, output)) % input_stride,
                   row = rows_bytes(plan, 1, 0);
    return input != output && (apart < row || input_stride - apart < row);
}

static vkmoe_status find_addresses(const vkmoe_plan *plan, const vkmoe_forward *forward,
                                   addresses *at, vkmoe_error *error) {
    const vkmoe_description *d = &plan->description;
    const bool routes = !(forward->flags & VKMOE_FORWARD_GIVEN_ROUTING);
    const bool computes = !(forward->flags & VKMOE_FORWARD_ROUTE_ONLY);
    const uint64_t rows = (uint64_t)forward->first_token + forward->tokens;
    if (rows > UINT32_MAX)
        return VKMOE_REFUSE(error, "first_token + tokens is %" PRIu64 ", but must be at most %u",
                            rows, UINT32_MAX);
    VKMOE_FIND(forward, routes, router, plan->sizes.router_bytes);
    VKMOE_FIND(forward, computes, table, plan->sizes.table_bytes);
    VKMOE_FIND(forward, true, scratch, vkmoe_plan_get_scratch_bytes(plan, 1));
    VKMOE_FIND(forward, true, input, rows_bytes(plan, rows, plan->tokens.input_stride));
    VKMOE_FIND(forward, routes && d->hash_rows, token_ids, 4 * rows);
    VKMOE_FIND(forward, computes, output, rows_bytes(plan, rows, plan->tokens.output_stride));
    VKMOE_FIND(forward, !routes || !computes || forward->expert_ids.buffer, expert_ids,
               4 * rows * d->top_k);
    VKMOE_FIND(forward, !routes || !computes || forward->expert_weights.buffer, expert_weights,
               4 * rows * d->top_k);
    VKMOE_FIND(forward, forward->token_count.buffer, token_count, 4);
    const vkmoe_forward_scores *asked = vkmoe_extension_find(forward->next, VKMOE_EXTENSION_SCORES);
    if (asked && !routes) return VKMOE_REFUSE(error, "a forward with given routing has no scores");
    VKMOE_FIND(asked, asked, scores, 4 * rows * d->experts);
    if (computes && clashes(plan, at, forward->first_token, forward->tokens))
        return VKMOE_REFUSE(
            error, "output overlaps input without being the same range with the same stride");
    return VKMOE_OK;
}

static uint32_t passes_of(const vkmoe_forward *forward) {
    return forward->pass_count ? forward->pass_count
                               : VKMOE_PASS_COUNT - (uint32_t)forward->first_pass;
}

static vkmoe_status check_passes(const vkmoe_forward *forward, uint32_t chunks,
                                 vkmoe_error *error) {
    const uint32_t first = forward->first_pass, count = passes_of(forward);
    if (first >= VKMOE_PASS_COUNT || count > VKMOE_PASS_COUNT - first)
        return VKMOE_REFUSE(error, "first_pass is %u and pass_count %u, but there are %d passes",
                            first, forward->pass_count, VKMOE_PASS_COUNT);
    if (count < VKMOE_PASS_COUNT && chunks > 1)
        return VKMOE_REFUSE(error,
                            "a forward that is split by pass must be one chunk, and this is %u: "
                            "give it more scratch or fewer tokens",
                            chunks);
    const uint64_t queries = 1 + (uint64_t)chunks * count;
    if (forward->query_pool && forward->query_count < queries)
        return VKMOE_REFUSE(error, "query_count is %u, but the forward writes %" PRIu64,
                            forward->query_count, queries);
    return VKMOE_OK;
}

static vkmoe_chunk chunk_at(const vkmoe_plan *plan, const vkmoe_forward *forward,
                            const addresses *at, uint32_t first, uint32_t tokens) {
    const vkmoe_description *d = &plan->description;
    const uint64_t slots = 4ULL * first * d->top_k,
                   skipped = value_bytes(plan) * first * plan->tokens.input_stride;
    vkmoe_chunk chunk = {.plan = plan,
                         .passes_apart =
                             forward->query_pool || passes_of(forward) < VKMOE_PASS_COUNT,
                         .extent = {at->token_count ? at->token_count : at->scratch,
                                    at->token_count ? first : VKMOE_NONE, tokens},
                         .input = {at->input + skipped, 0, d->hidden, plan->tokens.input_stride},
                         .expert_input = {at->expert_input + skipped, 0},
                         .norm = at->norm,
                         .scores = at->scores ? at->scores + 4ULL * first * d->experts : 0,
                         .table = at->table,
                         .scratch = vkmoe_scratch_of(plan, tokens, at->scratch),
                         .dispatch_buffer = forward->scratch.buffer};
    chunk.dispatch_offset = forward->scratch.offset + (chunk.scratch.dispatches - at->scratch);
    chunk.routing = (vkmoe_routing){
        .ids = at->expert_ids ? at->expert_ids + slots : chunk.scratch.ids,
        .weights = at->expert_weights ? at->expert_weights + slots : chunk.scratch.weights,
        .router = at->router,
        .logits = chunk.scratch.logits,
        .token_ids = at->token_ids + 4ULL * first,
        .scale = d->scale != 0 ? d->scale : 1};
    if (!at->output) return chunk;
    chunk.sum.values = at->output + value_bytes(plan) * first * plan->tokens.output_stride;
    chunk.sum.weights = chunk.routing.weights;
    if (forward->flags & VKMOE_FORWARD_RESIDUAL) chunk.sum.residual = at->residual + skipped;
    chunk.with_shared = d->shared.width && !(forward->flags & VKMOE_FORWARD_NO_SHARED);
    const uint32_t entry =
        chunk.with_shared ? VKMOE_SHARED_ENTRY(d->experts) : VKMOE_EMPTY_ENTRY(d->experts);
    chunk.sum.shared_entry = at->table + entry * sizeof(uint64_t);
    chunk.sum.shared_logits = chunk.scratch.shared_logits;
    return chunk;
}

static void record_pass(const vkmoe_chunk *chunk, vkmoe_pass pass) {
    vkmoe_recording_begin_label(chunk->recording, vkmoe_pass_name(pass));
    if (chunk->sum.values || pass <= VKMOE_PASS_SELECT)
        (chunk->extent.most <= chunk->plan->choice.few_tokens ? vkmoe_record_few
                                                              : vkmoe_record_many)(chunk, pass);
    vkmoe_recording_require_barrier(chunk->recording);
    vkmoe_recording_end_label(chunk->recording);
}

static void record_timestamp(const vkmoe_plan *plan, VkCommandBuffer commands,
                             const vkmoe_forward *forward, uint32_t *query) {
    if (forward->query_pool)
        plan->context->vk.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                                            forward->query_pool, (*query)++);
}

vkmoe_status vkmoe_forward_check(const vkmoe_plan *plan, const vkmoe_forward *forward,
                                 addresses *at, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_extensions_allow("the forward", forward->next, VKMOE_TAKES(SCORES), error));
    VKMOE_TRY(vkmoe_flags_validate(forward->flags, error));
    *at = (addresses){0};
    if (forward->tokens) VKMOE_TRY(find_addresses(plan, forward, at, error));
    at->residual = at->expert_input = at->input;
    return check_passes(
        forward, vkmoe_plan_get_chunks(plan, forward->tokens, forward->scratch.bytes), error);
}

void vkmoe_forward_emit(const vkmoe_plan *plan, vkmoe_recording *recording,
                        const vkmoe_forward *forward, const addresses *at) {
    const uint64_t chunks = vkmoe_plan_get_chunks(plan, forward->tokens, forward->scratch.bytes);
    uint32_t query = forward->first_query;
    record_timestamp(plan, recording->commands, forward, &query);
    for (uint64_t i = 0; i < chunks; i++) {
        /* Of nearly equal size, so that the last is not a slow remnant. */
        const uint32_t begin = (uint32_t)(i * forward->tokens / chunks),
                       end = (uint32_t)((i + 1) * forward->tokens / chunks);
        vkmoe_chunk chunk = chunk_at(plan, forward, at, forward->first_token + begin, end - begin);
        chunk.recording = recording;
        for (uint32_t pass = 0; pass < passes_of(forward); pass++) {
            record_pass(&chunk, (vkmoe_pass)(forward->first_pass + pass));
            record_timestamp(plan, recording->commands, forward, &query);
        }
    }
}

vkmoe_status vkmoe_forward_record(const vkmoe_plan *plan, VkCommandBuffer commands,
                                  const vkmoe_forward *forward, vkmoe_error *error) {
    addresses at;
    VKMOE_TRY(vkmoe_forward_check(plan, forward, &at, error));
    vkmoe_forward_emit(plan, &(vkmoe_recording){.context = plan->context, .commands = commands},
                       forward, &at);
    return VKMOE_OK;
}

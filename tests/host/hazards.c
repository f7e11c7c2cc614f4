#include "host/hazards.h"

#include <stdlib.h>

/* Dispatches with no barrier between them, which a device may run in any order or at once. */
typedef struct group {
    const command *first;
    uint32_t count;
} group;

typedef struct bench {
    const frame *frame;
    uint8_t *memory; /* the device's */
    size_t bytes;
    uint8_t *start, *expected, *written; /* the host's, each of `bytes` */
} bench;

static group group_at(const tape *t, uint32_t index) {
    group g = {t->commands + index, 0};
    while (index + g.count < t->length && g.first[g.count].kind == COMMAND_DISPATCH) g.count++;
    return g;
}

/* Strictly one after another. */
static void run(group g, bool reversed) {
    for (uint32_t i = 0; i < g.count; i++) {
        const command *c = &g.first[reversed ? g.count - 1 - i : i];
        VkCommandBuffer commands = engine_begin(VK_NULL_HANDLE);
        vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, c->pipeline);
        vkCmdPushConstants(commands, c->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, c->push_bytes,
                           c->push);
        if (c->arguments.buffer)
            vkCmdDispatchIndirect(commands, c->arguments.buffer, c->arguments.offset);
        else vkCmdDispatch(commands, c->groups[0], c->groups[1], c->groups[2]);
        engine_finish(commands);
    }
}

/* A dispatch's writes are the bytes that change when it runs alone. */
static bool writes_overlap(const bench *b, group g) {
    memset(b->written, 0, b->bytes);
    for (uint32_t i = 0; i < g.count; i++) {
        memcpy(b->memory, b->start, b->bytes);
        run((group){g.first + i, 1}, false);
        for (size_t at = 0; at < b->bytes; at++)
            if (b->memory[at] != b->start[at] && b->written[at]++) return true;
    }
    return false;
}

/* Reversal swaps every pair, so it changes what any reader of a neighbour's write sees. */
static bool order_matters(const bench *b, group g) {
    memcpy(b->memory, b->start, b->bytes);
    run(g, false);
    memcpy(b->expected, b->memory, b->bytes);
    memcpy(b->memory, b->start, b->bytes);
    run(g, true);
    return memcmp(b->memory, b->expected, b->bytes) != 0;
}

/* Stops at the first hazard, so that nothing runs on what a race left. */
static hazard find_in_groups(const bench *b, const tape *t) {
    for (uint32_t i = 0; i < t->length; i++) {
        const group g = group_at(t, i);
        i += g.count;
        if (g.count < 2) {
            run(g, false);
            continue;
        }
        memcpy(b->start, b->memory, b->bytes);
        if (writes_overlap(b, g)) return HAZARD_WRITES_OVERLAP;
        if (order_matters(b, g)) return HAZARD_ORDER_MATTERS;
    }
    return HAZARD_NONE;
}

static bool shows_shader_writes(const command *barrier, VkPipelineStageFlags to_stage,
                                VkAccessFlags to_access) {
    return (barrier->source_stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT) &&
           (barrier->source_access & VK_ACCESS_SHADER_WRITE_BIT) &&
           (barrier->destination_stages & to_stage) &&
           (barrier->destination_access & to_access) == to_access;
}

static hazard find_in_masks(const tape *t) {
    for (const command *c = t->commands; c < t->commands + t->length; c++) {
        if (c->kind == COMMAND_DISPATCH) continue;
        if (c->kind != COMMAND_BARRIER) return HAZARD_NOT_COMPUTE;
        if (!shows_shader_writes(c, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                                 VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT))
            return HAZARD_WEAK_BARRIER;
    }
    return HAZARD_NONE;
}

/* Arguments must lie in the scratch, and be as they were at the last barrier that showed them. */
static bool sees_arguments(const bench *b, group g, const uint8_t *shown) {
    for (const command *c = g.first; c < g.first + g.count; c++) {
        if (!c->arguments.buffer) continue;
        if (c->arguments.offset < b->frame->forward.scratch.offset) return false;
        const size_t at = c->arguments.offset - b->frame->all.offset, bytes = c->arguments.bytes;
        if (at + bytes > b->bytes || is_spoiled(shown + at, bytes) ||
            memcmp(shown + at, b->memory + at, bytes) != 0)
            return false;
    }
    return true;
}

/* On spoiled scratch, where even arguments that are the same for all tokens show as written. */
static hazard find_in_arguments(const bench *b, const tape *t) {
    const vkmoe_range scratch = b->frame->forward.scratch;
    memset(engine_bytes(scratch), SPOILED, scratch.bytes);
    uint8_t *shown = memcpy(b->expected, b->memory, b->bytes);
    for (uint32_t i = 0; i < t->length; i++) {
        const group g = group_at(t, i);
        i += g.count;
        if (!sees_arguments(b, g, shown)) return HAZARD_ARGUMENTS_UNSEEN;
        run(g, true);
        if (!sees_arguments(b, g, shown)) return HAZARD_ARGUMENTS_UNSEEN;
        if (i < t->length &&
            shows_shader_writes(&t->commands[i], VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT,
                                VK_ACCESS_INDIRECT_COMMAND_READ_BIT))
            memcpy(shown, b->memory, b->bytes);
    }
    return HAZARD_NONE;
}

hazard hazard_find(const frame *f, const tape *recorded, const uint8_t *before) {
    hazard found = find_in_masks(recorded);
    if (found) return found;
    const size_t bytes = f->all.bytes;
    uint8_t *copies = malloc(3 * bytes);
    ck_assert_ptr_nonnull(copies);
    const bench b = {f, engine_bytes(f->all), bytes, copies, copies + bytes, copies + 2 * bytes};
    memcpy(b.memory, before, bytes);
    found = find_in_groups(&b, recorded);
    if (!found) {
        memcpy(b.memory, before, bytes);
        found = find_in_arguments(&b, recorded);
    }
    free(copies);
    return found;
}

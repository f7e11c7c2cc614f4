/* Stages weights as they lie in the host's memory, and records their way into the device's layout.
 */
#include "gpu/plan.h"
#include "model/validate.h"
#include "model/view.h"

#include <string.h>

typedef enum item_kind {
    PACKED,        /* a matrix, in its own format */
    PACKED_AS_F32, /* a vector that a kernel reads as an F32 matrix */
    FLOATS,        /* a vector */
    HASH_TABLE,
} item_kind;

typedef struct item {
    item_kind kind;
    const vkmoe_matrix *view;
    uint32_t at; /* VKMOE_NONE: the layer has none */
} item;

enum { MOST_ITEMS = 7, STAGING_UNIT = 16 };

typedef struct job {
    const vkmoe_plan *plan;
    VkCommandBuffer commands;
    vkmoe_upload *upload;
    vkmoe_staging *staging;
    uint64_t staging_address, destination_address;
    item items[MOST_ITEMS];
    uint32_t item_count;
} job;

/* An item is staged in units: bands of a matrix, a whole vector, or rows of the hash table. */
typedef struct units {
    uint32_t count;
    size_t bytes; /* of each, in the staging */
    size_t row_bytes, scale_row_bytes, scale_rows;
} units;

static units units_of(const job *j, const item *it) {
    const vkmoe_description *d = &j->plan->description;
    if (it->kind == HASH_TABLE)
        return (units){.count = d->hash_rows, .bytes = 4 * (size_t)d->top_k};
    const vkmoe_matrix *view = it->view;
    if (it->kind != PACKED)
        return (units){1, 4 * (size_t)view->columns, 4 * (size_t)view->columns, 0, 0};
    const size_t pieces = VKMOE_CEIL(view->columns, VKMOE_PIECE);
    units u = {.count = VKMOE_CEIL(view->rows, VKMOE_BAND)};
    u.row_bytes = VKMOE_ROUND_UP(vkmoe_row_bytes(view->format, view->columns), 4U);
    if (view->format == VKMOE_FORMAT_FP8) u.scale_rows = 1, u.scale_row_bytes = 4 * pieces;
    if (view->format == VKMOE_FORMAT_FP4)
        u.scale_rows = VKMOE_BAND, u.scale_row_bytes = VKMOE_ROUND_UP(pieces, 4U);
    u.bytes = VKMOE_BAND * u.row_bytes + u.scale_rows * u.scale_row_bytes;
    return u;
}

static void stage_row(const vkmoe_matrix *view, uint32_t row, uint8_t *to, size_t padded_bytes) {
    const uint8_t *from = vkmoe_matrix_row(view, row);
    const size_t bytes = vkmoe_row_bytes(view->format, view->columns), size = bytes / view->columns;
    memset(to + padded_bytes - 4, 0, 4);
    if (!view->column_stride_bytes) memcpy(to, from, bytes);
    else
        for (size_t column = 0; column < view->columns; column++)
            memcpy(to + column * size, from + column * view->column_stride_bytes, size);
}

/* FP8 has one f32 for each piece of a band, and FP4 one byte for each piece of a row. */
static void stage_scales(const vkmoe_matrix *view, uint32_t row, uint8_t *to) {
    const uint32_t pieces = VKMOE_CEIL(view->columns, VKMOE_PIECE);
    if (view->format == VKMOE_FORMAT_FP4) memcpy(to, vkmoe_matrix_scale_row(view, row), pieces);
    else
        for (uint32_t piece = 0; piece < pieces; piece++)
            ((float *)to)[piece] = vkmoe_matrix_scale(view, row, piece * VKMOE_PIECE);
}

static void stage_bands(const vkmoe_matrix *view, const units *u, uint32_t first, uint32_t count,
                        uint8_t *to) {
    uint8_t *scales = to + count * VKMOE_BAND * u->row_bytes;
    const uint32_t end = VKMOE_MIN((first + count) * VKMOE_BAND, view->rows);
    for (uint32_t row = first * VKMOE_BAND; row < end; row++, to += u->row_bytes) {
        stage_row(view, row, to, u->row_bytes);
        if (row % VKMOE_BAND >= u->scale_rows) continue;
        stage_scales(view, row, scales);
        scales += u->scale_row_bytes;
    }
}

static void record_pack(const job *j, const item *it, const units *u, uint32_t first,
                        uint32_t count) {
    const vkmoe_format format = it->kind == PACKED ? it->view->format : VKMOE_FORMAT_F32;
    const uint64_t source = j->staging_address + j->staging->used_bytes;
    const vkmoe_pack_push push = {.source = source,
                                  .scales = source + count * VKMOE_BAND * u->row_bytes,
                                  .destination = j->destination_address,
                                  .at = it->at,
                                  .rows = it->view->rows,
                                  .columns = it->view->columns,
                                  .first_band = first,
                                  .source_pitch_words = (uint32_t)(u->row_bytes / 4),
                                  .scale_pitch_words = (uint32_t)(u->scale_row_bytes / 4),
                                  .block_weights = vkmoe_format_describe(format)->block_weights,
                                  .block_bytes = vkmoe_format_describe(format)->block_bytes};
    const vkmoe_context *context = j->plan->context;
    vkmoe_record_bind(context, j->commands, j->plan->pipelines[VKMOE_JOB_PACK + format], &push,
                      sizeof push);
    context->vk.CmdDispatch(j->commands, count, 1, 1);
}

static void record_copy(const job *j, const item *it, const units *u, uint32_t first,
                        uint32_t count) {
    const vkmoe_range *from = &j->staging->range, *to = &j->upload->destination;
    const VkBufferCopy copy = {from->offset + j->staging->used_bytes,
                               to->offset + 4ULL * it->at + first * u->bytes, count * u->bytes};
    j->plan->context->vk.CmdCopyBuffer(j->commands, from->buffer, to->buffer, 1, &copy);
}

static void send_units(const job *j, const item *it, const units *u, uint32_t first,
                       uint32_t count) {
    void *to = (uint8_t *)j->staging->mapped + j->staging->used_bytes;
    if (it->kind == PACKED) {
        stage_bands(it->view, u, first, count, to);
    } else if (it->kind == HASH_TABLE) {
        const size_t top_k = j->plan->description.top_k;
        for (size_t i = 0; i < count * top_k; i++)
            ((int32_t *)to)[i] = vkmoe_hash_expert(j->upload->weights, first * top_k + i);
    } else {
        vkmoe_matrix_decode_row(it->view, 0, to);
    }
    (it->kind == PACKED || it->kind == PACKED_AS_F32 ? record_pack : record_copy)(j, it, u, first,
                                                                                  count);
    j->staging->used_bytes += VKMOE_ROUND_UP(count * u->bytes, (size_t)STAGING_UNIT);
}

static void add_item(job *j, item_kind kind, const vkmoe_matrix *view, uint32_t at) {
    if (at != VKMOE_NONE) j->items[j->item_count++] = (item){kind, view, at};
}

/* This and the next return the part's words on the device. */
static uint32_t list_router(job *j, const vkmoe_weights *weights) {
    const vkmoe_router_layout at = vkmoe_router_layout_of(&weights->description);
    add_item(j, PACKED, &weights->router, 0);
    add_item(j, FLOATS, &weights->router_bias, at.bias);
    add_item(j, FLOATS, &weights->selection_bias, at.selection_bias);
    add_item(j, HASH_TABLE, NULL, at.hash_table);
    return at.end;
}

static uint32_t list_expert(job *j, const vkmoe_weights *weights, uint32_t part) {
    const bool shared = part == VKMOE_PART_SHARED;
    const vkmoe_expert *expert = shared ? &weights->shared : &weights->experts[part];
    const vkmoe_expert_layout *at = &j->plan->experts[shared ? VKMOE_SHARED : VKMOE_ROUTED];
    add_item(j, PACKED, &expert->gate, at->gate);
    add_item(j, PACKED, &expert->up, at->up);
    add_item(j, PACKED, &expert->down, at->down);
    add_item(j, FLOATS, &expert->gate_bias, at->gate_bias);
    add_item(j, FLOATS, &expert->up_bias, at->up_bias);
    add_item(j, FLOATS, &expert->down_bias, at->down_bias);
    add_item(j, PACKED_AS_F32, &weights->shared_gate, at->shared_gate);
    return at->end;
}

static vkmoe_status prepare(job *j, vkmoe_error *error) {
    const vkmoe_upload *upload = j->upload;
    VKMOE_TRY(vkmoe_extensions_validate("the upload", upload->next, error));
    const vkmoe_weights *weights = upload->weights;
    if (!weights || !vkmoe_descriptions_equal(&weights->description, &j->plan->description))
        return VKMOE_REFUSE(error, "the weights are not of the plan's description");
    const bool router = upload->part == VKMOE_PART_ROUTER;
    /* A hash table is too long to check again at every call. */
    VKMOE_TRY(router && !upload->next_item && !upload->next_row
                  ? vkmoe_router_validate(weights, error)
                  : vkmoe_part_validate(weights, upload->part, error));
    const uint32_t words = router ? list_router(j, weights) : list_expert(j, weights, upload->part);
    VKMOE_TRY(vkmoe_range_address(j->plan->context, "destination", upload->destination,
                                  4ULL * words, &j->destination_address, error));
    if (!j->staging->mapped || j->staging->used_bytes % STAGING_UNIT)
        return VKMOE_REFUSE(error, "staging must be mapped, and used_bytes a multiple of %d",
                            STAGING_UNIT);
    size_t needed = 0;
    for (uint32_t i = 0; i < j->item_count; i++)
        needed = VKMOE_MAX(needed, units_of(j, &j->items[i]).bytes);
    return vkmoe_range_address(j->plan->context, "staging", j->staging->range, needed,
                               &j->staging_address, error);
}

vkmoe_status vkmoe_upload_record(const vkmoe_plan *plan, VkCommandBuffer commands,
                                 vkmoe_upload *upload, vkmoe_staging *staging, vkmoe_error *error) {
    job j = {.plan = plan, .commands = commands, .upload = upload, .staging = staging};
    VKMOE_TRY(prepare(&j, error));
    for (; upload->next_item < j.item_count; upload->next_item++, upload->next_row = 0) {
        const item *it = &j.items[upload->next_item];
        const units u = units_of(&j, it);
        const VkDeviceSize room =
            staging->range.bytes - VKMOE_MIN(staging->used_bytes, staging->range.bytes);
        const uint32_t count = (uint32_t)VKMOE_MIN(u.count - upload->next_row, room / u.bytes);
        if (count) send_units(&j, it, &u, upload->next_row, count);
        upload->next_row += count;
        if (upload->next_row < u.count) break;
    }
    /* Its files may have changed meanwhile. */
    VKMOE_TRY(vkmoe_part_validate(upload->weights, upload->part, error));
    upload->done = upload->next_item >= j.item_count;
    return VKMOE_OK;
}

#include "gpu/staging.h"

#include "model/view.h"
#include <string.h>

enum { STAGING_UNIT = 16 };

typedef struct job {
    const vkmoe_context *context;
    const VkPipeline *packs;
    VkCommandBuffer commands;
    vkmoe_upload *upload;
    vkmoe_staging *staging;
    uint64_t staging_address, destination_address;
} job;

/* An item is staged in units: bands of a matrix, a whole vector, or rows that are made. */
typedef struct units {
    uint32_t count;
    size_t bytes; /* of each, in the staging */
    size_t row_bytes, scale_row_bytes, scale_rows;
} units;

static units units_of(const vkmoe_item *it) {
    if (it->kind == VKMOE_MADE) return (units){.count = it->count, .bytes = 4 * (size_t)it->stride};
    const vkmoe_matrix *view = it->views;
    if (it->kind != VKMOE_PACKED)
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

static void record_pack(const job *j, const vkmoe_item *it, const units *u, uint32_t first,
                        uint32_t count) {
    const vkmoe_format format = it->kind == VKMOE_PACKED ? it->views->format : VKMOE_FORMAT_F32;
    const uint64_t source = j->staging_address + j->staging->used_bytes;
    const vkmoe_pack_push push = {.source = source,
                                  .scales = source + count * VKMOE_BAND * u->row_bytes,
                                  .destination = j->destination_address + 4 * it->at,
                                  .rows = it->views->rows,
                                  .columns = it->views->columns,
                                  .first_band = first,
                                  .source_pitch_words = (uint32_t)(u->row_bytes / 4),
                                  .scale_pitch_words = (uint32_t)(u->scale_row_bytes / 4),
                                  .block_weights = vkmoe_format_describe(format)->block_weights,
                                  .block_bytes = vkmoe_format_describe(format)->block_bytes};
    vkmoe_record_bind(j->context, j->commands, j->packs[format], &push, sizeof push);
    j->context->vk.CmdDispatch(j->commands, count, 1, 1);
}

static void record_copy(const job *j, const vkmoe_item *it, const units *u, uint32_t first,
                        uint32_t count) {
    const vkmoe_range *from = &j->staging->range, *to = &j->upload->destination;
    const VkBufferCopy copy = {from->offset + j->staging->used_bytes,
                               to->offset + 4 * it->at + first * u->bytes, count * u->bytes};
    j->context->vk.CmdCopyBuffer(j->commands, from->buffer, to->buffer, 1, &copy);
}

static void send_units(const job *j, const vkmoe_item *it, const units *u, uint32_t first,
                       uint32_t count) {
    void *to = (uint8_t *)j->staging->mapped + j->staging->used_bytes;
    if (it->kind == VKMOE_PACKED) {
        stage_bands(it->views, u, first, count, to);
    } else if (it->kind == VKMOE_MADE) {
        it->make(it->source, first, count, to);
    } else {
        vkmoe_matrix_decode_row(it->views, 0, to);
    }
    (it->kind == VKMOE_PACKED || it->kind == VKMOE_PACKED_AS_F32 ? record_pack : record_copy)(
        j, it, u, first, count);
    j->staging->used_bytes += VKMOE_ROUND_UP(count * u->bytes, (size_t)STAGING_UNIT);
}

static vkmoe_status find_addresses(job *j, const vkmoe_items *items, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_range_address(j->context, "destination", j->upload->destination, items->bytes,
                                  &j->destination_address, error));
    if (!j->staging->mapped || j->staging->used_bytes % STAGING_UNIT)
        return VKMOE_REFUSE(error, "staging must be mapped, and used_bytes a multiple of %d",
                            STAGING_UNIT);
    size_t needed = 0;
    for (uint32_t i = 0; i < items->count; i++)
        needed = VKMOE_MAX(needed, units_of(&items->all[i]).bytes);
    return vkmoe_range_address(j->context, "staging", j->staging->range, needed,
                               &j->staging_address, error);
}

/* False if the staging is full before the item's end. `next_row` counts the units of all views. */
static bool send_item(const job *j, const vkmoe_item *item) {
    const units u = units_of(item);
    const vkmoe_staging *staging = j->staging;
    const uint32_t views = item->kind == VKMOE_MADE ? 1 : item->count;
    for (uint32_t *next = &j->upload->next_row; *next < views * u.count;) {
        const uint32_t index = *next / u.count, first = *next % u.count;
        const VkDeviceSize room =
            staging->range.bytes - VKMOE_MIN(staging->used_bytes, staging->range.bytes);
        const uint32_t count = (uint32_t)VKMOE_MIN(u.count - first, room / u.bytes);
        if (!count) return false;
        vkmoe_item one = *item;
        if (index) one.views += index, one.at += (uint64_t)index * one.stride;
        send_units(j, &one, &u, first, count);
        *next += count;
    }
    return true;
}

vkmoe_status vkmoe_items_record(const vkmoe_context *context, const VkPipeline *packs,
                                VkCommandBuffer commands, const vkmoe_items *items,
                                vkmoe_upload *upload, vkmoe_staging *staging, vkmoe_error *error) {
    job j = {context, packs, commands, upload, staging, 0, 0};
    VKMOE_TRY(find_addresses(&j, items, error));
    while (upload->next_item < items->count && send_item(&j, &items->all[upload->next_item]))
        upload->next_item++, upload->next_row = 0;
    return VKMOE_OK;
}

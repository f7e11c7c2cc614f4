/* That views of weights fit their description, and that their files are still what they were. */
#include "model/validate.h"

#include "model/formats.h"
#include "model/view.h"
#include "util/error.h"

static const char *format_name(vkmoe_format format) {
    const vkmoe_format_info *info = vkmoe_format_describe(format);
    return info ? info->name : "unknown";
}

static vkmoe_status check_stride(const char *name, const char *field, size_t stride, size_t least,
                                 vkmoe_error *error) {
    if (!stride || stride >= least) return VKMOE_OK;
    return VKMOE_REFUSE(error, "%s.%s is %llu, but must be 0 or at least %llu", name, field,
                        (unsigned long long)stride, (unsigned long long)least);
}

static vkmoe_status check_strides(const char *name, const vkmoe_matrix *matrix,
                                  vkmoe_error *error) {
    const size_t column_stride = matrix->column_stride_bytes;
    if (column_stride && !vkmoe_format_is_plain(matrix->format))
        return VKMOE_REFUSE(error, "%s.column_stride_bytes is %llu, but must be 0 for %s", name,
                            (unsigned long long)column_stride, format_name(matrix->format));
    const size_t block_bytes = vkmoe_format_describe(matrix->format)->block_bytes;
    VKMOE_TRY(check_stride(name, "column_stride_bytes", column_stride, block_bytes, error));
    if (matrix->rows == 1) return VKMOE_OK;
    /* The rows of a transposed matrix interleave. */
    const size_t least = column_stride > block_bytes
                             ? block_bytes
                             : vkmoe_row_bytes(matrix->format, matrix->columns);
    return check_stride(name, "row_stride_bytes", matrix->row_stride_bytes, least, error);
}

static vkmoe_status check_scale_blocks(const char *name, vkmoe_format format,
                                       const vkmoe_scales *scales, vkmoe_error *error) {
    const uint32_t rows = scales->block_rows, columns = scales->block_columns;
    if (format == VKMOE_FORMAT_FP4) {
        if (scales->format != VKMOE_SCALE_E8M0)
            return VKMOE_REFUSE(error, "%s.scales.format is a float, but fp4 takes E8M0", name);
        if (rows == 1 && columns == 32) return VKMOE_OK;
        return VKMOE_REFUSE(error, "%s.scales has blocks of %u x %u, but fp4 takes 1 x 32", name,
                            rows, columns);
    }
    if (!rows || rows % 8 || !columns || columns % 32)
        return VKMOE_REFUSE(error,
                            "%s.scales has blocks of %u x %u, but fp8 takes multiples of 8 x 32",
                            name, rows, columns);
    if (scales->first_row % 8)
        return VKMOE_REFUSE(error, "%s.scales.first_row is %u, but fp8 takes a multiple of 8", name,
                            scales->first_row);
    return VKMOE_OK;
}

static vkmoe_status check_scales(const char *name, const vkmoe_matrix *matrix, vkmoe_error *error) {
    const vkmoe_scales *scales = &matrix->scales;
    if (!scales->data)
        return VKMOE_REFUSE(error, "%s.scales.data is NULL, but %s needs scales", name,
                            format_name(matrix->format));
    if ((unsigned)scales->format > VKMOE_SCALE_BF16)
        return VKMOE_REFUSE(error, "%s.scales.format is %d, but must be from 0 to 3", name,
                            (int)scales->format);
    if (scales->first_row > UINT32_MAX - matrix->rows)
        return VKMOE_REFUSE(error, "%s.scales.first_row is %u, but must be at most %u", name,
                            scales->first_row, UINT32_MAX - matrix->rows);
    VKMOE_TRY(check_scale_blocks(name, matrix->format, scales, error));
    return check_stride(name, "scales.row_stride_bytes", scales->row_stride_bytes,
                        vkmoe_scale_row_bytes(matrix), error);
}

static vkmoe_status check_matrix(const char *name, const vkmoe_matrix *matrix, vkmoe_format format,
                                 uint32_t rows, uint32_t columns, vkmoe_error *error) {
    if (!matrix->data) return VKMOE_REFUSE(error, "%s.data is NULL", name);
    if (matrix->format != format)
        return VKMOE_REFUSE(error, "%s.format is %s, but the description says %s", name,
                            format_name(matrix->format), format_name(format));
    if (matrix->rows != rows || matrix->columns != columns)
        return VKMOE_REFUSE(error, "%s is %u x %u, but the description needs %u x %u", name,
                            matrix->rows, matrix->columns, rows, columns);
    VKMOE_TRY(check_strides(name, matrix, error));
    return vkmoe_format_has_scales(format) ? check_scales(name, matrix, error) : VKMOE_OK;
}

vkmoe_status vkmoe_plain_validate(const char *name, const vkmoe_matrix *matrix, uint32_t rows,
                                  uint32_t columns, vkmoe_error *error) {
    if (!vkmoe_format_is_plain(matrix->format))
        return VKMOE_REFUSE(error, "%s.format is %s, but must be f32, f16 or bf16", name,
                            format_name(matrix->format));
    return check_matrix(name, matrix, matrix->format, rows, columns, error);
}

#ifdef __STDC_NO_ATOMICS__
static vkmoe_views_check *volatile watcher;
#else
static vkmoe_views_check *_Atomic watcher;
#endif

void vkmoe_views_watch(vkmoe_views_check *check) { watcher = check; }

/* Files are found by the views' addresses, so that the check holds for any weights that a host puts
 * together from a checkpoint's. */
vkmoe_status vkmoe_views_validate(const vkmoe_view_rule rules[VKMOE_MOST_VIEWS],
                                  const void *hash_table, vkmoe_error *error) {
    const void *addresses[1 + 2 * VKMOE_MOST_VIEWS] = {hash_table};
    size_t count = 1;
    for (const vkmoe_view_rule *r = rules; r < rules + VKMOE_MOST_VIEWS; r++) {
        if (!r->used) continue;
        VKMOE_TRY(r->rows ? check_matrix(r->name, r->view, r->format, r->rows, r->columns, error)
                          : vkmoe_plain_validate(r->name, r->view, 1, r->columns, error));
        addresses[count++] = r->view->data;
        if (vkmoe_format_has_scales(r->view->format)) addresses[count++] = r->view->scales.data;
    }
    vkmoe_views_check *check_files = watcher;
    return check_files ? check_files(addresses, count, error) : VKMOE_OK;
}

static vkmoe_status check_router(const vkmoe_weights *weights, vkmoe_error *error) {
    const vkmoe_description *d = &weights->description;
    const vkmoe_view_rule rules[VKMOE_MOST_VIEWS] = {
        {"router", &weights->router, true, d->hidden, d->experts, d->router_format},
        {"router_bias", &weights->router_bias, d->router_biased, .columns = d->experts},
        {"selection_bias", &weights->selection_bias, d->selection_biased, .columns = d->experts}};
    return vkmoe_views_validate(rules, d->hash_rows ? weights->hash_table : NULL, error);
}

static vkmoe_status check_expert(const vkmoe_weights *weights, uint32_t part, vkmoe_error *error) {
    const vkmoe_description *d = &weights->description;
    const bool shared = part == VKMOE_PART_SHARED;
    const vkmoe_expert *expert = shared ? &weights->shared : &weights->experts[part];
    const vkmoe_expert_description *kind = shared ? &d->shared : &d->routed;
    const vkmoe_view_rule rules[VKMOE_MOST_VIEWS] = {
        {"gate", &expert->gate, true, d->hidden, kind->width, kind->gate_format},
        {"up", &expert->up, true, d->hidden, kind->width, kind->up_format},
        {"down", &expert->down, true, kind->width, d->hidden, kind->down_format},
        {"gate_bias", &expert->gate_bias, kind->biased, .columns = kind->width},
        {"up_bias", &expert->up_bias, kind->biased, .columns = kind->width},
        {"down_bias", &expert->down_bias, kind->biased, .columns = d->hidden},
        {"shared_gate", &weights->shared_gate, shared && d->shared_gated, .columns = d->hidden}};
    const vkmoe_status status = vkmoe_views_validate(rules, NULL, error);
    if (status != VKMOE_ERROR_ARGUMENT) return status;
    if (shared) vkmoe_error_prefix(error, "shared expert");
    else vkmoe_error_prefix(error, "expert %u", part);
    return status;
}

vkmoe_status vkmoe_part_validate(const vkmoe_weights *weights, uint32_t part, vkmoe_error *error) {
    const vkmoe_description *layer = &weights->description;
    VKMOE_TRY(vkmoe_extensions_validate("the weights", weights->next, error));
    if (part == VKMOE_PART_ROUTER) return check_router(weights, error);
    if (part == VKMOE_PART_SHARED)
        return layer->shared.width
                   ? check_expert(weights, part, error)
                   : VKMOE_REFUSE(error, "the layer has no shared expert to upload");
    if (part >= layer->experts)
        return VKMOE_REFUSE(error, "part is %u, and the layer has %u experts", part,
                            layer->experts);
    VKMOE_REQUIRE(weights->experts, error);
    return check_expert(weights, part, error);
}

static vkmoe_status check_hash_table(const vkmoe_weights *weights, vkmoe_error *error) {
    const vkmoe_description *layer = &weights->description;
    VKMOE_REQUIRE(weights->hash_table, error);
    if (weights->hash_entry_bytes != 4 && weights->hash_entry_bytes != 8)
        return VKMOE_REFUSE(error, "hash_entry_bytes is %u, but must be 4 or 8",
                            weights->hash_entry_bytes);
    for (uint32_t i = 0; i < layer->hash_rows * layer->top_k; i++) {
        const int64_t expert = vkmoe_hash_entry(weights, i);
        if (expert < 0 || expert >= layer->experts)
            return VKMOE_REFUSE(error,
                                "hash_table row %u names expert %lld, but experts are 0 to %u",
                                i / layer->top_k, (long long)expert, layer->experts - 1);
    }
    return VKMOE_OK;
}

vkmoe_status vkmoe_router_validate(const vkmoe_weights *weights, vkmoe_error *error) {
    VKMOE_TRY(vkmoe_part_validate(weights, VKMOE_PART_ROUTER, error));
    if (!weights->description.hash_rows) return VKMOE_OK;
    const vkmoe_status status = check_hash_table(weights, error);
    VKMOE_TRY(check_router(weights, error)); /* its file may have changed meanwhile */
    return status;
}

vkmoe_status vkmoe_weights_validate(const vkmoe_weights *weights, vkmoe_error *error) {
    VKMOE_REQUIRE(weights, error);
    const vkmoe_description *layer = &weights->description;
    VKMOE_TRY(vkmoe_description_validate(layer, error));
    VKMOE_TRY(vkmoe_router_validate(weights, error));
    VKMOE_REQUIRE(weights->experts, error);
    for (uint32_t index = 0; index < layer->experts; index++)
        if (weights->experts[index].gate.data) VKMOE_TRY(check_expert(weights, index, error));
    if (!layer->shared.width || !weights->shared.gate.data) return VKMOE_OK;
    return check_expert(weights, VKMOE_PART_SHARED, error);
}

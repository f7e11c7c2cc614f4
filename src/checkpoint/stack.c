#include "checkpoint/stack.h"

#include "model/view.h"

#include <string.h>

enum { FP4_RUN = 32 };

static const void *advance(const void *data, size_t bytes) { return (const uint8_t *)data + bytes; }

static uint32_t blocks_in(uint32_t size, uint32_t block) { return (size + block - 1) / block; }

static vkmoe_shape full_shape(vkmoe_stack_shape shape) {
    if (shape.count) return (vkmoe_shape){3, {shape.count, shape.rows, shape.columns}};
    return (vkmoe_shape){2, {shape.rows, shape.columns}};
}

/* Sizes of 1 do not change the order of the data, and writers differ on keeping them. */
static vkmoe_shape squeeze(const vkmoe_shape *shape) {
    vkmoe_shape squeezed = {0};
    for (uint32_t i = 0; i < shape->rank; i++)
        if (shape->sizes[i] != 1) squeezed.sizes[squeezed.rank++] = shape->sizes[i];
    return squeezed;
}

static vkmoe_status check_shape(const vkmoe_tensor *tensor, vkmoe_shape shape, vkmoe_error *error) {
    const vkmoe_shape found = squeeze(&tensor->shape), wanted = squeeze(&shape);
    if (memcmp(found.sizes, wanted.sizes, sizeof found.sizes) == 0 && found.rank == wanted.rank)
        return VKMOE_OK;
    vkmoe_shape_text text;
    return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, tensor, "%s to fit the model's other sizes",
                             vkmoe_shape_show(&wanted, &text));
}

static vkmoe_stack view(const vkmoe_tensor *tensor, vkmoe_format format, vkmoe_stack_shape shape) {
    const size_t row_bytes = vkmoe_row_bytes(format, shape.columns);
    return (vkmoe_stack){.tensor = tensor,
                         .first = {.data = tensor->data,
                                   .format = format,
                                   .rows = shape.rows,
                                   .columns = shape.columns,
                                   .row_stride_bytes = row_bytes},
                         .stride_bytes = row_bytes * shape.rows};
}

static vkmoe_status read_plain(const vkmoe_tensor *tensor, vkmoe_stack_shape shape,
                               vkmoe_stack *stack, vkmoe_error *error) {
    VKMOE_TRY(check_shape(tensor, full_shape(shape), error));
    /* A size of 1 could otherwise hide that blocks run down the columns. */
    if (shape.columns % vkmoe_format_describe(tensor->type.format)->block_weights)
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_FILE, tensor, "made of rows of whole blocks");
    *stack = view(tensor, tensor->type.format, shape);
    return VKMOE_OK;
}

static vkmoe_status read_transposed(const vkmoe_tensor *tensor, vkmoe_stack_shape shape,
                                    vkmoe_stack *stack, vkmoe_error *error) {
    const vkmoe_stack_shape stored = {shape.count, shape.columns, shape.rows};
    VKMOE_TRY(check_shape(tensor, full_shape(stored), error));
    *stack = view(tensor, tensor->type.format, shape);
    stack->first.row_stride_bytes = vkmoe_tensor_unit_bytes(tensor);
    stack->first.column_stride_bytes = stack->first.row_stride_bytes * shape.rows;
    return VKMOE_OK;
}

vkmoe_name vkmoe_stack_name_scales(const vkmoe_moe_block *block, const char *weight) {
    static const char *const suffixes[] = {".scale", "_scales", "_scale_inv"};
    for (size_t i = 0; i < VKMOE_COUNT(suffixes); i++) {
        const vkmoe_name name = vkmoe_name_relate(weight, suffixes[i]);
        if (vkmoe_block_has(block, name.text)) return name;
    }
    const bool is_module = vkmoe_text_ends_with(weight, ".weight");
    return vkmoe_name_relate(weight, is_module ? ".weight_scale_inv" : "_scale_inv");
}

/* The block size is given, since edge blocks make the scales' shape ambiguous. */
static vkmoe_status read_scales(const vkmoe_moe_block *block, const char *weight,
                                vkmoe_stack_shape shape, uint32_t block_rows,
                                uint32_t block_columns, vkmoe_stack *stack, vkmoe_error *error) {
    const vkmoe_name name = vkmoe_stack_name_scales(block, weight);
    const vkmoe_tensor *tensor;
    VKMOE_TRY(vkmoe_block_take(block, name.text, &tensor, error));
    static const vkmoe_scale_format floats[] = {[VKMOE_FORMAT_F32] = VKMOE_SCALE_F32,
                                                [VKMOE_FORMAT_F16] = VKMOE_SCALE_F16,
                                                [VKMOE_FORMAT_BF16] = VKMOE_SCALE_BF16};
    const vkmoe_element element = tensor->type.element;
    const bool is_fp8 = stack->first.format == VKMOE_FORMAT_FP8;
    const bool is_float = vkmoe_tensor_is_float(tensor);
    if (element != VKMOE_ELEMENT_E8M0 && element != VKMOE_ELEMENT_BYTE && !(is_fp8 && is_float))
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_UNSUPPORTED, tensor,
                                 is_fp8 ? "F32, F16, BF16 or F8_E8M0" : "F8_E8M0 or U8");
    const vkmoe_stack_shape grid = {shape.count, blocks_in(shape.rows, block_rows),
                                    blocks_in(shape.columns, block_columns)};
    VKMOE_TRY(check_shape(tensor, full_shape(grid), error));
    stack->scales = tensor;
    stack->first.scales = (vkmoe_scales){
        .data = tensor->data,
        .format = is_float ? floats[tensor->type.format] : VKMOE_SCALE_E8M0,
        .block_rows = block_rows,
        .block_columns = block_columns,
        .row_stride_bytes = (size_t)grid.columns * vkmoe_tensor_unit_bytes(tensor),
    };
    stack->scale_stride_bytes = stack->first.scales.row_stride_bytes * grid.rows;
    return VKMOE_OK;
}

static vkmoe_status read_fp8(const vkmoe_moe_block *block, const char *name,
                             const vkmoe_tensor *tensor, vkmoe_stack_shape shape,
                             vkmoe_stack *stack, vkmoe_error *error) {
    const vkmoe_checkpoint_info *info = &block->outline->info;
    if (block->layout->interleaved)
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_UNSUPPORTED, tensor, "MXFP4, F32, F16 or BF16");
    if (!info->fp8_block_rows)
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "%s: tensor %s is FP8, but the config has no quantization_config with "
                          "the weight_block_size of its scales",
                          tensor->path, tensor->name);
    VKMOE_TRY(read_plain(tensor, shape, stack, error));
    return read_scales(block, name, shape, info->fp8_block_rows, info->fp8_block_columns, stack,
                       error);
}

/* gpt-oss gives each run of 32 weights a dimension of its own, and V4 does not. */
static vkmoe_status read_fp4(const vkmoe_moe_block *block, const char *name,
                             const vkmoe_tensor *tensor, bool in_runs, vkmoe_stack_shape shape,
                             vkmoe_stack *stack, vkmoe_error *error) {
    if (tensor->type.element != VKMOE_ELEMENT_BYTE || shape.columns % FP4_RUN)
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_UNSUPPORTED, tensor,
                                 "U8 or I8, with a multiple of 32 FP4 weights in a row");
    vkmoe_shape stored = full_shape(shape);
    stored.sizes[stored.rank - 1] /= in_runs ? FP4_RUN : 2;
    if (in_runs) stored.sizes[stored.rank++] = FP4_RUN / 2;
    VKMOE_TRY(check_shape(tensor, stored, error));
    *stack = view(tensor, VKMOE_FORMAT_FP4, shape);
    return read_scales(block, name, shape, 1, FP4_RUN, stack, error);
}

static vkmoe_name packed_name(const char *name) { return vkmoe_name_relate(name, "_blocks"); }

bool vkmoe_stack_exists(const vkmoe_moe_block *block, const char *name) {
    const vkmoe_name packed = packed_name(name);
    return vkmoe_block_has(block, name) || vkmoe_block_has(block, packed.text);
}

#define FORMAT_NAME(NAME, name, value, coding, block) " " #NAME ","

vkmoe_status vkmoe_stack_read(const vkmoe_moe_block *block, const char *name,
                              vkmoe_stack_shape shape, vkmoe_stack *stack, vkmoe_error *error) {
    const vkmoe_name packed = packed_name(name);
    const bool in_runs = vkmoe_block_has(block, packed.text);
    const vkmoe_tensor *tensor;
    VKMOE_TRY(vkmoe_block_take(block, in_runs ? packed.text : name, &tensor, error));
    if (in_runs || tensor->type.element == VKMOE_ELEMENT_BYTE)
        return read_fp4(block, name, tensor, in_runs, shape, stack, error);
    if (tensor->type.element != VKMOE_ELEMENT_WEIGHTS)
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_UNSUPPORTED, tensor,
                                 "of a type that vkmoe reads:" VKMOE_FORMATS(
                                     FORMAT_NAME) " so use another quantisation of the model");
    if (tensor->type.format == VKMOE_FORMAT_FP8)
        return read_fp8(block, name, tensor, shape, stack, error);
    if (block->layout->interleaved) return read_transposed(tensor, shape, stack, error);
    return read_plain(tensor, shape, stack, error);
}

vkmoe_status vkmoe_stack_read_floats(const vkmoe_moe_block *block, const char *name,
                                     vkmoe_stack_shape shape, vkmoe_stack *stack,
                                     vkmoe_error *error) {
    const vkmoe_tensor *tensor;
    VKMOE_TRY(vkmoe_block_take(block, name, &tensor, error));
    if (!vkmoe_tensor_is_float(tensor))
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_UNSUPPORTED, tensor, "F32, F16 or BF16");
    return read_plain(tensor, shape, stack, error);
}

vkmoe_matrix vkmoe_stack_rows(vkmoe_matrix matrix, uint32_t first, uint32_t count) {
    vkmoe_scales *scales = &matrix.scales;
    matrix.data = advance(matrix.data, first * matrix.row_stride_bytes);
    matrix.rows = count;
    if (scales->data) {
        scales->data = advance(scales->data, first / scales->block_rows * scales->row_stride_bytes);
        scales->first_row = first % scales->block_rows;
    }
    return matrix;
}

vkmoe_status vkmoe_stack_split(vkmoe_stack *stack, bool interleaved, vkmoe_stack *up,
                               vkmoe_error *error) {
    const vkmoe_matrix whole = stack->first;
    const uint32_t up_row = interleaved ? 1 : whole.rows / 2;
    if (whole.format == VKMOE_FORMAT_FP8 && up_row % 8)
        return VKMOE_FAIL_TENSOR(error, VKMOE_ERROR_UNSUPPORTED, stack->tensor,
                                 "made of halves of a multiple of 8 rows");
    stack->first.rows /= 2;
    *up = *stack;
    up->first = vkmoe_stack_rows(whole, up_row, stack->first.rows);
    if (interleaved) {
        up->first.row_stride_bytes = stack->first.row_stride_bytes *= 2;
        up->first.scales.row_stride_bytes = stack->first.scales.row_stride_bytes *= 2;
    }
    return VKMOE_OK;
}

vkmoe_matrix vkmoe_stack_matrix(const vkmoe_stack *stack, uint32_t index) {
    vkmoe_matrix matrix = stack->first;
    matrix.data = advance(matrix.data, index * stack->stride_bytes);
    if (matrix.scales.data)
        matrix.scales.data = advance(matrix.scales.data, index * stack->scale_stride_bytes);
    return matrix;
}

vkmoe_matrix vkmoe_stack_vector(const vkmoe_stack *stack, uint32_t index) {
    const vkmoe_matrix column = vkmoe_stack_matrix(stack, index);
    const bool packed = column.row_stride_bytes == vkmoe_row_bytes(column.format, 1);
    return (vkmoe_matrix){.data = column.data,
                          .format = column.format,
                          .rows = 1,
                          .columns = column.rows,
                          .column_stride_bytes = packed ? 0 : column.row_stride_bytes};
}

vkmoe_status vkmoe_stack_read_vector(const vkmoe_moe_block *block, const char *name,
                                     uint32_t length, vkmoe_matrix *vector, vkmoe_error *error) {
    vkmoe_stack stack;
    VKMOE_TRY(
        vkmoe_stack_read_floats(block, name, (vkmoe_stack_shape){0, length, 1}, &stack, error));
    *vector = vkmoe_stack_vector(&stack, 0);
    return VKMOE_OK;
}

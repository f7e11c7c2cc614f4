/* The recipes for one block. Piece p is part p % factor of expert p / factor. */
#include "checkpoint/layer.h"
#include "checkpoint/stack.h"
#include "lab/segment/block_steps.h"

#include <string.h>

typedef enum projection { GATE, UP, DOWN, PROJECTIONS } projection;
typedef enum tensor_role { WEIGHTS, SCALES, BIAS, ROLES } tensor_role;

typedef struct cutter {
    vkmoe_segmenter *job;
    const vkmoe_moe_block *block;
    const vkmoe_mlp_names *names;
    const vkmoe_description *before;
    vkmoe_description *after;
    uint32_t factor;
    uint32_t group_pieces, group_shared; /* the pieces in a group, and how many become shared */
} cutter;

/* In a tensor, each expert has `lines` equal runs of bytes, of each of which a piece takes its
 * share: one run for a cut between rows, one a row for a cut between columns. */
typedef struct cut {
    const vkmoe_tensor *tensor; /* NULL if there is none in this role */
    bool stacked, repeated;     /* repeated: each piece takes all */
    uint32_t lines;
    vkmoe_shape shape; /* of one piece */
    vkmoe_conversion conversion;
} cut;

static uint32_t routed_piece(const cutter *by, uint32_t index) {
    if (by->after->groups != by->before->groups) {
        /* Group g * factor + part has that part of each expert of group g. */
        const uint32_t size = by->group_pieces / by->factor, group = index / size;
        return (group / by->factor * size + index % size) * by->factor + group % by->factor;
    }
    const uint32_t kept = by->group_pieces - by->group_shared;
    return index / kept * by->group_pieces + by->group_shared + index % kept;
}

static uint32_t shared_piece(const cutter *by, uint32_t index) {
    return index / by->group_shared * by->group_pieces + index % by->group_shared;
}

static vkmoe_span span_of(const cutter *by, const cut *from, uint32_t piece) {
    const size_t expert_bytes = from->tensor->bytes / (from->stacked ? by->before->experts : 1);
    const size_t line_bytes = expert_bytes / from->lines, share = line_bytes / by->factor;
    const uint8_t *data =
        from->tensor->data + (from->stacked ? piece / by->factor * expert_bytes : 0);
    if (from->repeated) return (vkmoe_span){data, line_bytes, line_bytes};
    return (vkmoe_span){data + piece % by->factor * share, share, line_bytes};
}

static const char *pattern_of(const vkmoe_mlp_names *names, projection which) {
    if (which == DOWN) return names->down;
    return names->gate_up ? names->gate_up : which == GATE ? names->gate : names->up;
}

static vkmoe_status check_borders(const cutter *by, const vkmoe_stack *stack, projection which,
                                  vkmoe_error *error) {
    const vkmoe_format_info *format = vkmoe_format_describe(stack->first.format);
    const vkmoe_scales *scales = &stack->first.scales;
    uint32_t block = which == DOWN ? format->block_weights : 1;
    if (scales->data) block = which == DOWN ? scales->block_columns : scales->block_rows;
    if (by->after->routed.width % block == 0) return VKMOE_OK;
    return VKMOE_REFUSE(
        error,
        "tensor %s is %s in blocks of %u, and cutting its width of %u into %u of %u would split a "
        "block; choose a factor that leaves a multiple of %u, or an unquantised model",
        stack->tensor->name, format->name, block, by->before->routed.width, by->factor,
        by->after->routed.width, block);
}

/* Multiplies the down weights, or their scales, by the factor without rounding to fewer bits. */
static vkmoe_status compensate(const cutter *by, cut *target, vkmoe_error *error) {
    const bool is_float = vkmoe_tensor_is_float(target->tensor);
    const bool is_f32 = is_float && target->tensor->type.format == VKMOE_FORMAT_F32;
    const bool by_exponent = !(by->factor & (by->factor - 1)) && !is_f32;
    if (!by_exponent && !is_float)
        return VKMOE_REFUSE(
            error,
            "the gates shrink by %u, %s has no scale to make up for it, and the block scales in "
            "tensor %s can be multiplied exactly only by a power of two; choose such a factor",
            by->factor, by->block->outline->family->name, target->tensor->name);
    if (!vkmoe_exponents_are_known(&target->tensor->type))
        return VKMOE_FAIL(error, VKMOE_ERROR_UNSUPPORTED,
                          "tensor %s is %s, whose scales vkmoe cannot multiply to make up for the "
                          "shrinking gates; use another quantisation of the model",
                          target->tensor->name, target->tensor->type.name);
    target->conversion = by_exponent ? VKMOE_CONVERT_EXPONENTS : VKMOE_CONVERT_MULTIPLY;
    /* FP8 stays FP8 when its scales widen. */
    if (by_exponent || is_f32 || by->before->routed.down_format == VKMOE_FORMAT_FP8)
        return VKMOE_OK;
    by->job->widened = true;
    by->after->routed.down_format = VKMOE_FORMAT_F32;
    return VKMOE_OK;
}

static vkmoe_shape stored_shape(const vkmoe_stack *stack, uint32_t rows, uint32_t columns) {
    if (stack->first.column_stride_bytes) return (vkmoe_shape){2, {columns, rows}};
    if (stack->first.format != VKMOE_FORMAT_FP4) return (vkmoe_shape){2, {rows, columns}};
    if (vkmoe_text_ends_with(stack->tensor->name, "_blocks"))
        return (vkmoe_shape){3, {rows, columns / 32, 16}};
    return (vkmoe_shape){2, {rows, columns / 2}};
}

/* The tensors that hold one projection of an expert. */
static vkmoe_status find_cuts(const cutter *by, projection which, uint32_t expert, cut cuts[ROLES],
                              vkmoe_error *error) {
    const vkmoe_name name = vkmoe_name_expand(pattern_of(by->names, which), expert);
    const bool down = which == DOWN, stacked = by->names->stacked;
    const uint32_t hidden = by->before->hidden, halves = !down && by->names->gate_up ? 2 : 1;
    const uint32_t whole = halves * by->before->routed.width, part = whole / by->factor;
    const vkmoe_stack_shape shape = {stacked ? by->before->experts : 0, down ? hidden : whole,
                                     down ? whole : hidden};
    vkmoe_stack stack;
    VKMOE_TRY(vkmoe_stack_read(by->block, name.text, shape, &stack, error));
    VKMOE_TRY(check_borders(by, &stack, which, error));

    const uint32_t rows = down ? hidden : part, columns = down ? part : hidden;
    const uint32_t runs = by->block->layout->interleaved ? 1 : halves;
    const bool transposed = stack.first.column_stride_bytes;
    cuts[WEIGHTS] = (cut){stack.tensor, stacked, false, down != transposed ? hidden : runs,
                          .shape = stored_shape(&stack, rows, columns)};
    cuts[SCALES] = (cut){stack.scales, .stacked = stacked};
    if (stack.scales) {
        const vkmoe_scales *scales = &stack.first.scales;
        const uint32_t grid_rows = (rows - 1) / scales->block_rows + 1;
        cuts[SCALES].shape =
            (vkmoe_shape){2, {grid_rows, (columns - 1) / scales->block_columns + 1}};
        cuts[SCALES].lines = down ? grid_rows : runs;
    }
    /* Every piece has the whole down bias, which their shrunken gates sum to one. */
    cuts[BIAS] = (cut){NULL, stacked, down, runs, .shape = {1, {rows}}};
    const vkmoe_name bias = vkmoe_name_bias(name.text);
    if (by->before->routed.biased)
        VKMOE_TRY(vkmoe_block_take(by->block, bias.text, &cuts[BIAS].tensor, error));
    if (!down || by->job->result->compensation != VKMOE_COMPENSATION_DOWN_WEIGHTS) return VKMOE_OK;
    return compensate(by, &cuts[stack.scales ? SCALES : WEIGHTS], error);
}

/* Takes over `name`. An unstacked tensor is that of routed expert `first`. */
static vkmoe_status add_routed(const cutter *by, char *name, const cut *from, uint32_t first,
                               vkmoe_error *error) {
    const uint32_t count = from->stacked ? by->after->experts : 1;
    vkmoe_recipe *recipe;
    VKMOE_TRY(vkmoe_segmenter_add(by->job, name,
                                  vkmoe_converter_make(from->conversion, by->factor, from->tensor),
                                  count, &recipe, error));
    recipe->lines = from->lines;
    recipe->shape = (vkmoe_shape){from->stacked, {count}};
    for (uint32_t i = 0; i < from->shape.rank; i++)
        recipe->shape.sizes[recipe->shape.rank++] = from->shape.sizes[i];
    for (uint32_t i = 0; i < count; i++)
        recipe->spans[i] = span_of(by, from, routed_piece(by, first + i));
    return VKMOE_OK;
}

/* A tensor's name with another expert's number. */
static char *renumber(const cutter *by, projection which, const char *name, uint32_t index) {
    if (by->names->stacked) return vkmoe_text_print("%s", name);
    const size_t at = strlen(by->block->prefix.text) + strcspn(pattern_of(by->names, which), "#");
    return vkmoe_text_print("%.*s%u%s", (int)at, name, index, strchr(name + at, '.'));
}

static vkmoe_status cut_routed(const cutter *by, projection which, vkmoe_error *error) {
    for (uint32_t i = 0; i < (by->names->stacked ? 1 : by->after->experts); i++) {
        cut cuts[ROLES];
        VKMOE_TRY(find_cuts(by, which, routed_piece(by, i) / by->factor, cuts, error));
        for (const cut *from = cuts; from < cuts + ROLES; from++)
            if (from->tensor)
                VKMOE_TRY(
                    add_routed(by, renumber(by, which, from->tensor->name, i), from, i, error));
    }
    return VKMOE_OK;
}

static vkmoe_status check_joinable(const vkmoe_tensor *piece, const vkmoe_tensor *shared,
                                   vkmoe_error *error) {
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): all experts have one format. */
    if (strcmp(piece->type.name, shared->type.name) == 0) return VKMOE_OK;
    return VKMOE_REFUSE(error,
                        "no expert can become shared, since tensor %s is %s and tensor %s, which "
                        "it would join, is %s",
                        piece->name, piece->type.name, shared->name, shared->type.name);
}

/* Appends the isolated pieces to one tensor of the shared expert, which need not exist. */
static vkmoe_status grow_shared(const cutter *by, projection which, tensor_role role,
                                vkmoe_error *error) {
    cut cuts[ROLES];
    const cut *from = &cuts[role];
    VKMOE_TRY(find_cuts(by, which, 0, cuts, error));
    if (!from->tensor) return VKMOE_OK;
    vkmoe_name name = vkmoe_name_expand(pattern_of(&by->block->layout->shared, which), 0);
    if (role == SCALES) name = vkmoe_stack_name_scales(by->block, name.text);
    const vkmoe_tensor *old = from->tensor;
    const bool exists = by->before->shared.width, down = which == DOWN;
    /* One of width 0 may have left empty tensors. */
    if (vkmoe_block_has(by->block, name.text))
        VKMOE_TRY(vkmoe_block_take(by->block, name.text, &old, error));

    const uint32_t count = by->job->params->shared;
    vkmoe_recipe *recipe;
    VKMOE_TRY(vkmoe_segmenter_add(
        by->job, vkmoe_text_print("%s%s", by->block->prefix.text, name.text),
        vkmoe_converter_make(VKMOE_CONVERT_NOTHING, 1, old), count + 1, &recipe, error));
    recipe->side_by_side = true;
    recipe->lines = down ? from->lines : 1;
    recipe->shape = from->shape;
    const uint64_t piece_size = from->shape.sizes[down] / (down ? 1 : from->lines);
    recipe->shape.sizes[down] = piece_size * by->after->shared.width / by->after->routed.width;
    const size_t line_bytes = exists ? old->bytes / recipe->lines : 0;
    recipe->spans[0] = (vkmoe_span){old->data, line_bytes, line_bytes};
    for (uint32_t i = 0; i < count; i++) {
        VKMOE_TRY(find_cuts(by, which, shared_piece(by, i) / by->factor, cuts, error));
        VKMOE_TRY(check_joinable(from->tensor, old, error));
        vkmoe_segmenter_replace(by->job, from->tensor);
        vkmoe_span *span = &recipe->spans[i + 1];
        *span = span_of(by, from, shared_piece(by, i));
        if (which == UP && by->names->gate_up) span->data += span->stride_bytes;
    }
    return VKMOE_OK;
}

/* A tensor with a row, or a value, for each expert. */
static vkmoe_status repeat(const cutter *by, const char *name, vkmoe_shape row,
                           vkmoe_conversion conversion, vkmoe_error *error) {
    cut from = {NULL, true, true, 1, row, conversion};
    VKMOE_TRY(vkmoe_block_take(by->block, name, &from.tensor, error));
    return add_routed(by, vkmoe_text_print("%s", from.tensor->name), &from, 0, error);
}

static vkmoe_status cut_router(const cutter *by, vkmoe_error *error) {
    const vkmoe_layout *layout = by->block->layout;
    const vkmoe_description *before = by->before;
    const vkmoe_shape row = {1, {before->hidden}}, value = {0};
    VKMOE_TRY(repeat(by, layout->router, row, VKMOE_CONVERT_NOTHING, error));
    if (before->router_biased)
        VKMOE_TRY(repeat(by, layout->router_bias, value, VKMOE_CONVERT_NOTHING, error));
    /* Softmax scores shrink, and the bias that is added to them must keep its proportion. */
    const bool shrinks = before->scoring == VKMOE_SCORING_SOFTMAX;
    if (before->selection_biased)
        VKMOE_TRY(repeat(by, layout->selection_bias, value,
                         shrinks ? VKMOE_CONVERT_DIVIDE : VKMOE_CONVERT_NOTHING, error));
    if (layout->image_bias && vkmoe_block_has(by->block, layout->image_bias))
        VKMOE_TRY(repeat(by, layout->image_bias, value,
                         shrinks ? VKMOE_CONVERT_DIVIDE : VKMOE_CONVERT_NOTHING, error));
    if (!before->hash_rows) return VKMOE_OK;

    const vkmoe_tensor *table;
    vkmoe_recipe *recipe;
    VKMOE_TRY(vkmoe_block_take(by->block, layout->hash_table, &table, error));
    VKMOE_TRY(vkmoe_segmenter_add(by->job, vkmoe_text_print("%s", table->name),
                                  vkmoe_converter_make(VKMOE_CONVERT_IDS, by->factor, table), 1,
                                  &recipe, error));
    recipe->shape.sizes[1] = by->after->top_k;
    recipe->spans[0] = (vkmoe_span){table->data, table->bytes, 0};
    return VKMOE_OK;
}

vkmoe_status vkmoe_segment_cut(vkmoe_segmenter *job, const vkmoe_moe_block *block,
                               const vkmoe_description *before, vkmoe_description *after,
                               vkmoe_error *error) {
    const uint32_t factor = job->params->factor, groups = before->groups ? before->groups : 1;
    const cutter by = {
        job,   block,  vkmoe_block_find_routed(block),    before,
        after, factor, before->experts * factor / groups, job->params->shared / groups};
    VKMOE_TRY(cut_router(&by, error));
    for (projection which = GATE; which < PROJECTIONS; which++) {
        if (which != UP || !by.names->gate_up) VKMOE_TRY(cut_routed(&by, which, error));
        for (tensor_role role = WEIGHTS; by.group_shared && role <= SCALES; role++)
            VKMOE_TRY(grow_shared(&by, which, role, error));
    }
    return VKMOE_OK;
}

// A subgroup's operands for the matrix units, which reach memory through the includer's array
// `stage` of uvec4. Tokens are operand A, by rows; weights are operand B, by columns.
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#if INT8
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#define OPERAND int8_t
#define SUM int
#else
#define OPERAND float16_t
#define SUM float
#endif
#define TokenFragment coopmat<OPERAND, gl_ScopeSubgroup, MATRIX_M, MATRIX_K, gl_MatrixUseA>
#define WeightFragment coopmat<OPERAND, gl_ScopeSubgroup, MATRIX_K, MATRIX_N, gl_MatrixUseB>
#define SumFragment coopmat<SUM, gl_ScopeSubgroup, MATRIX_M, MATRIX_N, gl_MatrixUseAccumulator>

#define load_tokens(fragment, at, pitch) \
    coopMatLoad(fragment, stage, at, pitch, gl_CooperativeMatrixLayoutRowMajor)
#define load_weights(fragment, at, pitch) \
    coopMatLoad(fragment, stage, at, pitch, gl_CooperativeMatrixLayoutColumnMajor)
#define load_transposed_weights load_tokens
#define store_sums(fragment, at, pitch) \
    coopMatStore(fragment, stage, at, pitch, gl_CooperativeMatrixLayoutRowMajor)
#define clear_sums(fragment) fragment = SumFragment(0)
#define multiply_add(tokens, weights, sums) sums = coopMatMulAdd(tokens, weights, sums)
#define held_by_lane(fragment) uint(fragment.length())
#define fragment_barrier subgroupBarrier

#define LANE gl_SubgroupInvocationID
#define GROUP gl_SubgroupID
#define EACH_FRAGMENT EACH
const bool FRAGMENTS_MAY_BRANCH = true;

// Factors are the bits of floats in fragments of the sums' own type, whose elements therefore match
// whatever the lanes hold. A pitch of 0 gives every token a row's factor, or every row a token's.
#define load_row_factors(fragment, at) load_tokens(fragment, at, 0)
#define load_token_factors(fragment, at) load_weights(fragment, at, 0)

#if INT8
// An integer under 2^22 that is added to the bits of this float is added to its value.
const float PRODUCT_BASE = 12582912;
#define NO_PRODUCTS SumFragment(floatBitsToInt(PRODUCT_BASE))

// The factors are the rows' scales and offsets, and the tokens' scales and sums. A row's scale has
// so few bits that its product with the base is exact. `sums` holds the bits of floats too.
void add_scaled(SumFragment products, SumFragment rows[2], SumFragment tokens[2], bool with_offset,
                inout SumFragment sums) {
    EACH(i, held_by_lane(sums)) {
        const float scale = intBitsToFloat(rows[0][i]);
        const float scaled = fma(intBitsToFloat(products[i]), scale, -PRODUCT_BASE * scale);
        float sum = fma(scaled, intBitsToFloat(tokens[0][i]), intBitsToFloat(sums[i]));
        if (with_offset) sum = fma(intBitsToFloat(rows[1][i]), intBitsToFloat(tokens[1][i]), sum);
        sums[i] = floatBitsToInt(sum);
    }
}
#endif

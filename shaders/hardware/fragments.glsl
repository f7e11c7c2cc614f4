// A subgroup's operands for the matrix units, which reach memory through the includer's array
// `stage` of uvec4. Tokens are operand A, by rows; weights are operand B, by columns.
#define TokenFragment coopmat<float16_t, gl_ScopeSubgroup, MATRIX_M, MATRIX_K, gl_MatrixUseA>
#define WeightFragment coopmat<float16_t, gl_ScopeSubgroup, MATRIX_K, MATRIX_N, gl_MatrixUseB>
#define SumFragment coopmat<float, gl_ScopeSubgroup, MATRIX_M, MATRIX_N, gl_MatrixUseAccumulator>

#define load_tokens(fragment, at, pitch) coopMatLoad(fragment, stage, at, pitch, gl_CooperativeMatrixLayoutRowMajor)
#define load_weights(fragment, at, pitch) coopMatLoad(fragment, stage, at, pitch, gl_CooperativeMatrixLayoutColumnMajor)
#define store_sums(fragment, at, pitch) coopMatStore(fragment, stage, at, pitch, gl_CooperativeMatrixLayoutRowMajor)
#define clear_sums(fragment) fragment = SumFragment(0)
#define multiply_add(tokens, weights, sums) sums = coopMatMulAdd(tokens, weights, sums)
#define held_by_lane(fragment) uint(fragment.length())
#define fragment_barrier subgroupBarrier

#define LANE gl_SubgroupInvocationID
#define GROUP gl_SubgroupID
#define EACH_FRAGMENT EACH

// The fragments that a build multiplies with.
#if PAIR_DOTS
#include "experts/matrix/pair_fragments.glsl"
#else
#include "fragments.glsl"
#endif

const uint QUAD_VALUES = INT8 != 0 ? 16 : 8;

// Stands in for the dot product of f16 pairs, so that any device can run the kernel that uses it.
float dot_pairs(f16vec2 a, f16vec2 b, float sum) {
    return fma(float(a.y), float(b.y), fma(float(a.x), float(b.x), sum));
}

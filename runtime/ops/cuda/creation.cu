// Random tensors, with the CPU's numbers.

// T, but a float where this file is compiled for `integers`.
typedef decltype(T() + 0.0f) Real;

extern "C" __global__ void normal(S* out, i64 count, u64 key) {
    FOR_EACH(i, count) {
        u64 bits = random_bits(key, i);
        Real radius = sqrt(-2 * log(1 - Real(top_fraction(bits))));
        out[i] = convert<S>(radius * cos(Real(6.283185307179586) * top_fraction(bits << 24)));
    }
}

extern "C" __global__ void integers(i64* out, i64 count, u64 key, i64 low, i64 high) {
    FOR_EACH(i, count) out[i] = i64(low + __umul64hi(random_bits(key, i), u64(high) - u64(low)));
}

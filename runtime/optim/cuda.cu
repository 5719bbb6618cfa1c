// The arithmetic of clipping. Gradients are f32 or f64.

extern "C" __global__ void scale(T* values, i64 count, double factor) {
    FOR_EACH(i, count) values[i] *= T(factor);
}

// In f64, where no square of an f32 overflows.
extern "C" __global__ void squares(double* sums, i64 parts, const T* values, i64 count) {
    FOR_EACH(part, parts) {
        double sum = 0;
        for (i64 i = part; i < count; i += parts) sum += double(values[i]) * values[i];
        sums[part] = sum;
    }
}

namespace forward {
DEVICE void stage0(const T* scalars, const T* reads, T* results) {
    const T width_1_ = scalars[0];
    const bool v7 = width_1_ == of(0.0);
    const T v8 = v7 ? of(1.0) : of(0.0);
    results[0] = v8;
}
DEVICE void stage1(const T* scalars, const T* reads, T* results) {
    const T x_0_ = reads[0];
    const T width_1_ = scalars[0];
    const T v2 = floored_remainder(x_0_, width_1_);
    const T v3 = subtracted(x_0_, v2);
    results[0] = v3;
}
}

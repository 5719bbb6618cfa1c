namespace forward {
DEVICE void stage0(const T* scalars, const i64* wholes, i64& result0) {
    const i64 v10_ = wholes[1];
    result0 = v10_;
}
DEVICE void stage1(const T* scalars, const i64* wholes, T read0, T& result0) {
    const T x_0_ = read0;
    const i64 width_1_ = wholes[0];
    const T width_2_ = convert<T>(width_1_);
    const T v3_ = floored_remainder(x_0_, width_2_);
    const T v4_ = subtracted(x_0_, v3_);
    result0 = v4_;
}
}

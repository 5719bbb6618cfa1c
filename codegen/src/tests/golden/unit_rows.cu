namespace forward {
DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T& result0) {
    const T x_0_ = read0;
    const T v1_ = multiplied(x_0_, x_0_);
    result0 = v1_;
}
DEVICE void stage1(const T* scalars, const i64* wholes, T read0, T& result0, T& result1) {
    const T v2_ = read0;
    const T v3_ = rsqrt(v2_);
    result0 = v3_;
    result1 = v3_;
}
DEVICE void stage2(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0) {
    const T x_0_ = read0;
    const T v3_ = read1;
    const T v4_ = multiplied(x_0_, v3_);
    const T gain_5_ = read2;
    const T v6_ = multiplied(v4_, gain_5_);
    result0 = v6_;
}
}

namespace backward {
DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T read2, T read3, T& result0) {
    const T x_0_ = read0;
    const T gain_5_ = read1;
    const T scale_7_ = read2;
    const T v8_ = multiplied(x_0_, scale_7_);
    const T out_grad_9_ = read3;
    const T v10_ = multiplied(out_grad_9_, gain_5_);
    const T v11_ = multiplied(v10_, v8_);
    result0 = v11_;
}
DEVICE void stage1(const T* scalars, const i64* wholes, T read0, T read1, T read2, T read3, T read4, T& result0, T& result1) {
    const T x_0_ = read0;
    const T gain_5_ = read1;
    const T scale_7_ = read2;
    const T v8_ = multiplied(x_0_, scale_7_);
    const T out_grad_9_ = read3;
    const T v10_ = multiplied(out_grad_9_, gain_5_);
    const T v12_ = read4;
    const T v13_ = multiplied(v8_, v12_);
    const T v14_ = subtracted(v10_, v13_);
    const T v15_ = multiplied(scale_7_, v14_);
    const T v16_ = multiplied(out_grad_9_, v8_);
    result0 = v15_;
    result1 = v16_;
}
}

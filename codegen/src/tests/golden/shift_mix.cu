namespace forward {
DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {
    const T taps_5_ = read0;
    const T x_13_ = read1;
    const T v42_ = multiplied(taps_5_, x_13_);
    result0 = v42_;
}
DEVICE void stage1(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {
    const T x_6_ = read0;
    const T v43_ = read1;
    const T v44_ = maximum(v43_, of(0.0));
    const T v45_ = multiplied(v44_, x_6_);
    result0 = v45_;
}
}

namespace backward {
DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {
    const T taps_5_ = read0;
    const T x_13_ = read1;
    const T v42_ = multiplied(taps_5_, x_13_);
    result0 = v42_;
}
DEVICE void stage1(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0, T& result1) {
    const T x_6_ = read0;
    const T out_grad_19_ = read1;
    const T v20_ = multiplied(out_grad_19_, x_6_);
    const T v25_ = multiplied(of(0.5), v20_);
    const T v43_ = read2;
    const T v44_ = maximum(v43_, of(0.0));
    const T v45_ = multiplied(out_grad_19_, v44_);
    const bool v46_ = v43_ < of(0.0);
    const bool v47_ = v43_ == of(0.0);
    const T v48_ = v47_ ? v25_ : v20_;
    const T v49_ = v46_ ? of(0.0) : v48_;
    result0 = v45_;
    result1 = v49_;
}
DEVICE void stage5(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {
    const T out_grad_19_ = read0;
    const T v43_ = read1;
    const T v44_ = maximum(v43_, of(0.0));
    const T v45_ = multiplied(out_grad_19_, v44_);
    result0 = v45_;
}
DEVICE void stage6(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0) {
    const T x_6_ = read0;
    const T out_grad_19_ = read1;
    const T v20_ = multiplied(out_grad_19_, x_6_);
    const T v25_ = multiplied(of(0.5), v20_);
    const T v43_ = read2;
    const bool v46_ = v43_ < of(0.0);
    const bool v47_ = v43_ == of(0.0);
    const T v48_ = v47_ ? v25_ : v20_;
    const T v49_ = v46_ ? of(0.0) : v48_;
    result0 = v49_;
}
DEVICE void stage2(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0, T& result1) {
    const T taps_5_ = read0;
    const T x_13_ = read1;
    const T v49_ = read2;
    const T v50_ = multiplied(v49_, x_13_);
    const T v52_ = multiplied(v49_, taps_5_);
    result0 = v52_;
    result1 = v50_;
}
DEVICE void stage3(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {
    const T taps_5_ = read0;
    const T v49_ = read1;
    const T v52_ = multiplied(v49_, taps_5_);
    result0 = v52_;
}
DEVICE void stage4(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {
    const T x_13_ = read0;
    const T v49_ = read1;
    const T v50_ = multiplied(v49_, x_13_);
    result0 = v50_;
}
}

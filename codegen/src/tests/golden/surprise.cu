namespace forward {
DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T read1, T read2, T& result0) {
    const T logits_0_ = read0;
    const T target_42_ = read1;
    const T v43_ = read2;
    const bool v61_ = v43_ == target_42_;
    const T v62_ = v61_ ? logits_0_ : of(0.0);
    result0 = v62_;
}
DEVICE void stage1(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {
    const T logits_0_ = read0;
    const T v1_ = read1;
    const T v36_ = subtracted(logits_0_, v1_);
    const T v37_ = exp(v36_);
    result0 = v37_;
}
DEVICE void stage2(const T* scalars, const i64* wholes, T read0, i64 read1, T read2, T read3, T& result0, i64& result1) {
    const T v1_ = read0;
    const i64 target_8_ = read1;
    const i64 v19_ = wholes[0];
    const bool v20_ = target_8_ < i64(0LL);
    const bool v21_ = target_8_ >= v19_;
    const i64 v22_ = added(target_8_, i64(1LL));
    const i64 v23_ = v20_ ? target_8_ : v22_;
    const bool v24_ = v20_ || v21_;
    const i64 v25_ = v24_ ? v23_ : i64(0LL);
    const T v38_ = read2;
    const T v39_ = log(v38_);
    const T v40_ = added(v1_, v39_);
    const T v63_ = read3;
    const T v64_ = subtracted(v40_, v63_);
    result0 = v64_;
    result1 = v25_;
}
}

namespace backward {
DEVICE void stage0(const T* scalars, const i64* wholes, T read0, T& result0) {
    const T out_grad_30_ = read0;
    const T v31_ = negated(out_grad_30_);
    result0 = v31_;
}
DEVICE void stage2(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {
    const T logits_0_ = read0;
    const T v1_ = read1;
    const T v36_ = subtracted(logits_0_, v1_);
    const T v37_ = exp(v36_);
    result0 = v37_;
}
DEVICE void stage3(const T* scalars, const i64* wholes, T read0, T read1, T& result0) {
    const T out_grad_30_ = read0;
    const T v38_ = read1;
    const T v39_ = divide(out_grad_30_, v38_);
    result0 = v39_;
}
DEVICE void stage4(const T* scalars, const i64* wholes, T read0, T read1, T read2, T read3, T read4, T read5, T& result0) {
    const T logits_0_ = read0;
    const T v1_ = read1;
    const T v31_ = read2;
    const T v36_ = subtracted(logits_0_, v1_);
    const T v37_ = exp(v36_);
    const T v39_ = read3;
    const T v40_ = multiplied(v39_, v37_);
    const T target_42_ = read4;
    const T v43_ = read5;
    const bool v44_ = v43_ == target_42_;
    const T v45_ = v44_ ? v31_ : of(0.0);
    const T v46_ = added(v45_, v40_);
    result0 = v46_;
}
}

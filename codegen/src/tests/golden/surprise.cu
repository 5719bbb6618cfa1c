namespace forward {
DEVICE void stage0(const T* scalars, const T* reads, T* results) {
    const T target_8_ = reads[0];
    const T v10 = target_8_;
    results[0] = v10;
}
DEVICE void stage1(const T* scalars, const T* reads, T* results) {
    const T logits_0_ = reads[0];
    const T v9 = reads[1];
    const T v10 = reads[2];
    const bool v11 = v9 == v10;
    const T v13 = v11 ? logits_0_ : of(0.0);
    results[0] = v13;
}
DEVICE void stage2(const T* scalars, const T* reads, T* results) {
    const T logits_0_ = reads[0];
    const T v1 = reads[1];
    const T v23 = subtracted(logits_0_, v1);
    const T v24 = exp(v23);
    results[0] = v24;
}
DEVICE void stage3(const T* scalars, const T* reads, T* results) {
    const T v1 = reads[0];
    const T target_8_ = reads[1];
    const T v14 = reads[2];
    const T v25 = reads[3];
    const T v26 = log(v25);
    const T v27 = added(v1, v26);
    const T v28 = subtracted(v27, v14);
    const T v31 = scalars[0];
    const bool v32 = target_8_ < of(0.0);
    const bool v33 = target_8_ >= v31;
    const T v34 = added(target_8_, of(1.0));
    const bool v35 = v32 || v33;
    const T v36 = v32 ? target_8_ : v34;
    const T v37 = v35 ? v36 : of(0.0);
    results[0] = v28;
    results[1] = v37;
}
}

namespace backward {
DEVICE void stage0(const T* scalars, const T* reads, T* results) {
    const T out_grad_16_ = reads[0];
    const T v18 = negated(out_grad_16_);
    results[0] = v18;
}
DEVICE void stage2(const T* scalars, const T* reads, T* results) {
    const T logits_0_ = reads[0];
    const T v1 = reads[1];
    const T v23 = subtracted(logits_0_, v1);
    const T v24 = exp(v23);
    results[0] = v24;
}
DEVICE void stage3(const T* scalars, const T* reads, T* results) {
    const T out_grad_16_ = reads[0];
    const T v25 = reads[1];
    const T v27 = divide(out_grad_16_, v25);
    results[0] = v27;
}
DEVICE void stage4(const T* scalars, const T* reads, T* results) {
    const T logits_0_ = reads[0];
    const T v1 = reads[1];
    const T target_8_ = reads[2];
    const T v9 = reads[3];
    const T v18 = reads[4];
    const T v23 = subtracted(logits_0_, v1);
    const T v24 = exp(v23);
    const bool v26 = v9 == target_8_;
    const T v27 = reads[5];
    const T v28 = multiplied(v27, v24);
    const T v29 = v26 ? v18 : of(0.0);
    const T v30 = added(v29, v28);
    results[0] = v30;
}
}

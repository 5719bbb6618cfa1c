// Optimizer steps, with the CPU's arithmetic. Weights, gradients and moments are all f32 or all f64.

extern "C" __global__ void adamw(T* weights, const T* grads, i64 count, double grad_scale, T* first, T* second,
                                 double rate, double unbias, double kept, double beta1, double beta2, double eps) {
    const T rest1 = T(1 - beta1), rest2 = T(1 - beta2);
    FOR_EACH(i, count) {
        T grad = grads[i] * T(grad_scale);
        T mean = first[i] * T(beta1) + rest1 * grad, square = second[i] * T(beta2) + rest2 * grad * grad;
        weights[i] = weights[i] * T(kept) - T(rate) * (mean / (sqrt(square) * T(unbias) + T(eps)));
        first[i] = mean, second[i] = square;
    }
}

extern "C" __global__ void sgd(T* weights, const T* grads, i64 count, double grad_scale, T* velocity, double lr,
                               double momentum, double weight_decay, i64 nesterov) {
    FOR_EACH(i, count) {
        // No decay must leave an infinite weight alone, not turn it into NaN.
        T step = grads[i] * T(grad_scale) + (T(weight_decay) == 0 ? T(0) : T(weight_decay) * weights[i]);
        if (velocity) {
            velocity[i] = T(momentum) * velocity[i] + step;
            step = nesterov ? step + T(momentum) * velocity[i] : velocity[i];
        }
        weights[i] -= T(lr) * step;
    }
}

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

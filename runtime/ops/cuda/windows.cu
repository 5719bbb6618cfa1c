// Convolution and pooling, with a thread for each result. A convolution of many channels is unfolded for cuBLAS.

struct Window {
    i64 input, output, kernel, stride, padding, dilation;

    // The input that an output's tap reads, or -1 in the padding.
    DEVICE i64 source(i64 at, i64 tap) const {
        i64 source = at * stride + tap * dilation - padding;
        return source >= 0 && source < input ? source : -1;
    }

    // The output whose tap reads an input, or -1.
    DEVICE i64 reader(i64 source, i64 tap) const {
        i64 reach = source + padding - tap * dilation;
        return reach >= 0 && reach % stride == 0 && reach / stride < output ? reach / stride : -1;
    }

    // What an average divides by.
    DEVICE i64 span(i64 at, bool count_padding) const {
        i64 start = at * stride - padding, margin = count_padding ? padding : 0;
        return minimum(start + kernel, input + margin) - maximum(start, -margin);
    }
};

// Places are row-major positions in a plane of inputs, of outputs or of taps.
struct Plane {
    Window down, across;

    DEVICE i64 inputs() const { return down.input * across.input; }
    DEVICE i64 outputs() const { return down.output * across.output; }
    DEVICE i64 taps() const { return down.kernel * across.kernel; }

    DEVICE i64 source(i64 at, i64 tap) const {
        i64 row = down.source(at / across.output, tap / across.kernel);
        i64 col = across.source(at % across.output, tap % across.kernel);
        return row < 0 || col < 0 ? -1 : row * across.input + col;
    }

    DEVICE i64 reader(i64 source, i64 tap) const {
        i64 row = down.reader(source / across.input, tap / across.kernel);
        i64 col = across.reader(source % across.input, tap % across.kernel);
        return row < 0 || col < 0 ? -1 : row * across.output + col;
    }

    DEVICE T area(i64 at, bool count_padding) const {
        return T(down.span(at / across.output, count_padding) * across.span(at % across.output, count_padding));
    }
};

// `inputs` and `outputs` count the channels of one group.
struct Conv {
    i64 images, groups, inputs, outputs;
    Plane plane;
};

extern "C" __global__ void convolve(S* out, i64 count, const S* x, const S* weight, Conv c, const S* bias) {
    FOR_EACH(i, count) {
        i64 at = i % c.plane.outputs(), channel = i / c.plane.outputs();
        i64 filter = channel % (c.groups * c.outputs), first = channel / c.outputs * c.inputs;
        T sum = 0;
        for (i64 tap = 0; tap < c.plane.taps(); tap++) {
            i64 source = c.plane.source(at, tap);
            for (i64 input = 0; source >= 0 && input < c.inputs; input++) {
                sum += convert<T>(x[(first + input) * c.plane.inputs() + source]) *
                       convert<T>(weight[(filter * c.inputs + input) * c.plane.taps() + tap]);
            }
        }
        out[i] = convert<S>(bias ? sum + convert<T>(bias[filter]) : sum);
    }
}

extern "C" __global__ void to_input(S* out, i64 count, const S* signal, const S* weight, Conv c) {
    FOR_EACH(i, count) {
        i64 source = i % c.plane.inputs(), channel = i / c.plane.inputs(), input = channel % c.inputs;
        i64 first = channel / c.inputs * c.outputs, first_filter = channel / c.inputs % c.groups * c.outputs;
        T sum = 0;
        for (i64 tap = 0; tap < c.plane.taps(); tap++) {
            i64 at = c.plane.reader(source, tap);
            for (i64 output = 0; at >= 0 && output < c.outputs; output++) {
                sum += convert<T>(signal[(first + output) * c.plane.outputs() + at]) *
                       convert<T>(weight[((first_filter + output) * c.inputs + input) * c.plane.taps() + tap]);
            }
        }
        out[i] = convert<S>(sum);
    }
}

// What each tap of each channel reads at `span` of the outputs of all images, from the `first`: [channels, taps, span].
// Transposed, `x` is outputs, and the span is of the inputs that they read.
extern "C" __global__ void unfold(S* out, i64 count, const S* x, i64 channels, Plane plane, i64 first, i64 span,
                                  i64 is_transposed) {
    i64 from = is_transposed ? plane.outputs() : plane.inputs(), to = is_transposed ? plane.inputs() : plane.outputs();
    FOR_EACH(i, count) {
        i64 at = first + i % span, tap = i / span % plane.taps(), channel = i / span / plane.taps();
        i64 source = is_transposed ? plane.reader(at % to, tap) : plane.source(at % to, tap);
        out[i] = source < 0 ? S() : x[(at / to * channels + channel) * from + source];
    }
}

// Deals [channels, span] out to images whose planes have this area.
extern "C" __global__ void deal(S* out, i64 count, const T* sums, const S* bias, i64 area, i64 first, i64 span) {
    FOR_EACH(i, count) {
        i64 at = first + i % span, channel = i / span;
        T sum = bias ? sums[i] + convert<T>(bias[channel]) : sums[i];
        out[(at / area * (count / span) + channel) * area + at % area] = convert<S>(sum);
    }
}

extern "C" __global__ void largest(S* out, i64 count, const S* x, Plane plane, i64* positions) {
    FOR_EACH(i, count) {
        const S* own = x + i / plane.outputs() * plane.inputs();
        i64 best = -1;
        for (i64 tap = 0; tap < plane.taps(); tap++) {
            i64 source = plane.source(i % plane.outputs(), tap);
            if (source < 0) continue;
            T value = convert<T>(own[source]);
            if (best < 0 || value > convert<T>(own[best]) || value != value) best = source;
        }
        // The shape rule has made sure that no window is all padding.
        out[i] = own[best], positions[i] = best;
    }
}

extern "C" __global__ void average(S* out, i64 count, const S* x, Plane plane, i64 count_padding) {
    FOR_EACH(i, count) {
        T sum = 0;
        for (i64 tap = 0; tap < plane.taps(); tap++) {
            i64 source = plane.source(i % plane.outputs(), tap);
            if (source >= 0) sum += convert<T>(x[i / plane.outputs() * plane.inputs() + source]);
        }
        out[i] = convert<S>(sum / plane.area(i % plane.outputs(), count_padding));
    }
}

extern "C" __global__ void spread(S* out, i64 count, const S* signal, Plane plane, i64 count_padding) {
    FOR_EACH(i, count) {
        T sum = 0;
        for (i64 tap = 0; tap < plane.taps(); tap++) {
            i64 at = plane.reader(i % plane.inputs(), tap);
            if (at >= 0) sum += convert<T>(signal[i / plane.inputs() * plane.outputs() + at]) / plane.area(at, count_padding);
        }
        out[i] = convert<S>(sum);
    }
}

// Reading and adding by subscripts. `offsets` has what the subscripts add to an element's number, or -1 out of range.

constexpr int MOST_DIMS = 64;

// A box, and two numbers that step through it. The first dimension is the innermost.
struct Walk {
    i64 rank, starts[2];
    struct { i64 size, steps[2]; } dims[MOST_DIMS];

    DEVICE void find(i64 item, i64& first, i64& second) const {
        first = starts[0], second = starts[1];
        for (int dim = 0; dim < rank; dim++) {
            i64 position = item % dims[dim].size;
            item /= dims[dim].size;
            first = added(first, multiplied(position, dims[dim].steps[0]));
            second = added(second, multiplied(position, dims[dim].steps[1]));
        }
    }
};

// Adds one subscript, whose position is the walk's first number, or what a table has there.
extern "C" __global__ void locate(i64* offsets, const i64* table, i64 count, i64 size, i64 stride, i64 wraps, i64 is_first,
                                  Walk walk) {
    FOR_EACH(i, count) {
        i64 number, unused, earlier = is_first ? 0 : offsets[i];
        walk.find(i, number, unused);
        i64 position = table ? table[number] : wraps ? floored_remainder(number, size) : number;
        offsets[i] = earlier >= 0 && position >= 0 && position < size ? earlier + position * stride : -1;
    }
}

// The walk's numbers are the element and the offset.
extern "C" __global__ void gather(S* out, const S* source, const i64* offsets, i64 count, Walk walk) {
    FOR_EACH(i, count) {
        i64 element, at;
        walk.find(i, element, at);
        i64 offset = offsets[at];
        out[i] = offset >= 0 ? source[element + offset] : S();
    }
}

// `source` has `terms` terms for each of the `lines`, which never meet in `out`. Of the `owners` threads of a line,
// each adds to its own places and in order, so no sum depends on timing.
extern "C" __global__ void scatter(S* out, const S* source, const i64* offsets, i64 lines, i64 terms, i64 owners,
                                   Walk along_lines, Walk along_terms) {
    FOR_EACH(i, lines * owners) {
        i64 line = i % lines, element, first;
        along_lines.find(line, element, first);
        for (i64 term = 0; term < terms; term++) {
            i64 unused, at;
            along_terms.find(term, unused, at);
            i64 offset = offsets[first + at];
            if (offset >= 0 && i64(u64(offset) * 0x9e3779b97f4a7c15 >> 40) % owners == i / lines) {
                S& sum = out[element + offset];
                sum = convert<S>(added(convert<T>(sum), convert<T>(source[term * lines + line])));
            }
        }
    }
}

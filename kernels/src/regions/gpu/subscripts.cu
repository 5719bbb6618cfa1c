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

// A scatter's offsets come in groups of `terms`, and are sorted within each. `order` follows them, and breaks ties.
extern "C" __global__ void number_terms(i64* order, i64 count, i64 terms) { FOR_EACH(i, count) order[i] = i % terms; }

// One step of a bitonic network whose comparisons all ascend, so that a group may have any size.
extern "C" __global__ void sort_terms(i64* offsets, i64* order, i64 count, i64 terms, i64 mask) {
    FOR_EACH(i, count) {
        i64 low = i % terms, high = low ^ mask, j = i - low + high;
        if (high < low || high >= terms) continue;
        i64 offset = offsets[i], term = order[i];
        if (offsets[j] < offset || (offsets[j] == offset && order[j] < term)) {
            offsets[i] = offsets[j], order[i] = order[j];
            offsets[j] = offset, order[j] = term;
        }
    }
}

// `source` has `terms` terms for each of the `lines`, which never meet in `out`. The thread of a place's first term adds
// them all, in order, so no sum depends on timing. The walk's numbers are a line's element and its group.
extern "C" __global__ void scatter(S* out, const S* source, const i64* offsets, const i64* order, i64 lines, i64 terms,
                                   Walk walk) {
    FOR_EACH(i, lines * terms) {
        i64 line = i % lines, element, group;
        walk.find(line, element, group);
        i64 first = group + i / lines, offset = offsets[first];
        if (offset < 0 || (first > group && offsets[first - 1] == offset)) continue;
        T sum = convert<T>(out[element + offset]);
        for (i64 at = first; at < group + terms && offsets[at] == offset; at++) {
            sum = added(sum, convert<T>(source[order[at] * lines + line]));
        }
        out[element + offset] = convert<S>(sum);
    }
}

// A merge sort of positions.

// Whether the element at `a` sorts before that at `b`: NaN is largest, and equals keep their order.
DEVICE bool precedes(const S* row, i64 a, i64 b, bool descending) {
    T first = convert<T>(row[descending ? b : a]), second = convert<T>(row[descending ? a : b]);
    bool equal = first == second || (first != first && second != second);
    return equal ? a < b : first < second || second != second;
}

// Merges neighbouring runs of `run` sorted positions. Each finds its place by a binary search of the other run.
extern "C" __global__ void merge(i64* out, const i64* order, const S* x, i64 count, i64 size, i64 run, i64 descending) {
    FOR_EACH(i, count) {
        i64 place = i % size, row = i - place, other = minimum((place / run ^ 1) * run, size);
        i64 low = other, high = minimum(other + run, size);
        while (low < high) {
            i64 middle = (low + high) / 2;
            if (precedes(x + row, order[row + middle], order[i], descending)) low = middle + 1; else high = middle;
        }
        out[row + place / (2 * run) * (2 * run) + place % run + low - other] = order[i];
    }
}

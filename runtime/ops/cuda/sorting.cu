// A merge sort of positions, and the positions of running extremes.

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

// One round of finding where the best element so far is: each place takes in what the one `reach` before it has found.
extern "C" __global__ void leaders(i64* out, const i64* found, const S* x, i64 count, i64 size, i64 inner, i64 reach,
                                   i64 largest) {
    FOR_EACH(i, count) {
        i64 place = i / inner % size, start = i - place * inner, own = found ? found[i] : place;
        i64 earlier = place < reach ? own : found ? found[i - reach * inner] : place - reach;
        T value = convert<T>(x[start + own * inner]), best = convert<T>(x[start + earlier * inner]);
        out[i] = value != value || (largest ? value >= best : value <= best) ? own : earlier;
    }
}

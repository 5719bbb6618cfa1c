// Running sums and products, with a thread for each line of [outer, size, inner], and sorting.

// Running totals are as wide as can be, so that long lines lose nothing.
template <class N> struct Widest { typedef double Type; };
template <> struct Widest<i64> { typedef i64 Type; };
typedef Widest<T>::Type Total;

struct Lines {
    i64 outer, size, inner;

    DEVICE i64 at(i64 line, i64 step) const { return (line / inner * size + step) * inner + line % inner; }
};

extern "C" __global__ void running(S* out, const S* x, Lines lines, i64 multiply) {
    FOR_EACH(line, lines.outer * lines.inner) {
        Total total = multiply;
        for (i64 step = 0, at = lines.at(line, 0); step < lines.size; step++, at += lines.inner) {
            total = multiply ? total * convert<Total>(x[at]) : total + convert<Total>(x[at]);
            out[at] = convert<S>(total);
        }
    }
}

extern "C" __global__ void product(S* out, const S* x, Lines lines) {
    FOR_EACH(line, lines.outer * lines.inner) {
        Total total = 1;
        for (i64 step = 0; step < lines.size; step++) total *= convert<Total>(x[lines.at(line, step)]);
        out[line] = convert<S>(total);
    }
}

extern "C" __global__ void recurrence(S* out, const S* factors, const S* terms, Lines lines, i64 reverse) {
    FOR_EACH(line, lines.outer * lines.inner) {
        Total total = 0;
        for (i64 step = 0; step < lines.size; step++) {
            i64 at = lines.at(line, reverse ? lines.size - 1 - step : step);
            if (step > 0) total *= convert<Total>(factors[reverse ? at + lines.inner : at]);
            total += convert<Total>(terms[at]);
            out[at] = convert<S>(total);
        }
    }
}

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

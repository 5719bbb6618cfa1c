// Running sums, running products and linear recurrences, along the middle of [outer, size, inner].
//
// All three compose steps h -> factor * h + term. A thread composes one chunk, those totals are scanned in turn, and the
// thread then goes over its chunk again from what came before it.

// A factor's exponent is kept apart, since that of a chunk may be out of range where no result is.
struct Step {
    T factor, term;
    i64 exponent;
};

template <class N> DEVICE N scaled(N value, i64 exponent) { return ldexp(value, int(maximum(minimum(exponent, 9999LL), -9999LL))); }
template <> DEVICE i64 scaled(i64 value, i64) { return value; }

template <class N> DEVICE Step normalized(N factor, N term, i64 exponent) {
    int own = 0;
    factor = frexp(factor, &own);
    return {T(factor), T(term), exponent + own};
}
template <> DEVICE Step normalized(i64 factor, i64 term, i64) { return {T(factor), T(term), 0}; }

struct Scan {
    // A sum has no factors, and a product has no terms.
    const S *factors, *terms;
    i64 outer, size, inner, reverse, chunk;

    DEVICE i64 chunks() const { return maximum((size + chunk - 1) / chunk, 1LL); }

    DEVICE Step then(Step first, Step second) const {
        if (!factors) return {1, added(first.term, second.term), 0};
        T term = terms ? added(scaled(multiplied(second.factor, first.term), second.exponent), second.term) : T(0);
        return normalized(multiplied(first.factor, second.factor), term, first.exponent + second.exponent);
    }

    // The element at `at`, which is this far along its line.
    DEVICE Step element(i64 at, i64 along) const {
        T term = terms ? convert<T>(terms[at]) : T(0);
        // A recurrence has no state before its first term, so nothing multiplies that.
        if (!factors || (terms && along == 0)) return {1, term, 0};
        return normalized(convert<T>(factors[reverse ? at + inner : at]), term, 0);
    }

    // Composes the steps of one chunk, after any `before`, and shows each place and the total so far to `visit`.
    template <class Visit> DEVICE Step over(const Step* steps, i64 number, const Step* before, Visit visit) const {
        Step total = before ? *before : Step{1, 0, 0};
        i64 line = number / inner / chunks(), first = number / inner % chunks() * chunk;
        i64 start = line * size * inner + number % inner;
        for (i64 along = first; along < minimum(first + chunk, size); along++) {
            i64 at = start + (reverse && !steps ? size - 1 - along : along) * inner;
            Step step = steps ? steps[at] : element(at, along);
            // An infinite factor must not meet the zero of a total that has nothing in it.
            total = before || along > first ? then(total, step) : step;
            visit(at, total);
        }
        return total;
    }

    DEVICE S result(Step total) const { return convert<S>(terms ? total.term : scaled(total.factor, total.exponent)); }
};

// Both kernels go over `steps` if there are any, which are the totals of a longer scan, and else over the elements.

extern "C" __global__ void summarize(Step* totals, const Step* steps, Scan scan) {
    FOR_EACH(i, scan.outer * scan.chunks() * scan.inner) totals[i] = scan.over(steps, i, nullptr, [](i64, Step) {});
}

// `totals` are those of all chunks up to each. With no `out`, the steps are replaced.
extern "C" __global__ void finish(S* out, Step* steps, const Step* totals, Scan scan) {
    FOR_EACH(i, scan.outer * scan.chunks() * scan.inner) {
        const Step* before = i / scan.inner % scan.chunks() == 0 ? nullptr : &totals[i - scan.inner];
        scan.over(steps, i, before, [&](i64 at, Step total) {
            if (out) out[at] = scan.result(total); else steps[at] = total;
        });
    }
}

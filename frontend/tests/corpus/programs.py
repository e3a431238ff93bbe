"""Functions of two integers that cover the language. `trace` records and returns its argument."""

# ruff: noqa: B011, B023, E731, F821, F841


def operators(a, b):
    c = b * b + 1
    a += 7
    a <<= 2
    a //= 3
    a ^= 5
    return a + c, a - c, a % c, a & c, a | c, a >> 1, c**2, -a, +a, ~a, 2**70 >> 68, -7 // 2


def conditions(a, b):
    values = trace(a) and trace(b), trace(a) or trace(b) or 9, not a, (not (not b))
    if (a and not b) or (b if a > 1 else 0 < trace(a) <= trace(b)):
        return values, trace(0) < trace(a) < trace(b)
    elif a in [2, b] and b not in (0, 1):
        return 1 if (c := a - b) else c
    return None if a is None else a is not None


def loops(a, b):
    total = 0
    for i in range(a):
        if i == b:
            continue
        for j in (1, i):
            if j > 2:
                break
            total += j
        else:
            total *= 2
    while b > 0:
        b -= 1
        if b == a:
            break
    else:
        total -= 100
    while True:
        for k in [a, b]:
            if k + total > 3:
                return total
        total += 50


def unpacking(a, b):
    a, b = b, a + 1
    (c, d), [e, *f] = g = (a, b), (1, a, b)
    *h, i = (*f, 3, *g[0])
    j, *k, m = h[::1]
    del c
    return d, e, i, j, k[0], m, g[1][1:], f[-1]


def order_of_stores(a, b):
    trace(sink)[trace(a)] = trace(sink).field = trace(b)
    trace(sink)[trace(1) : trace(2)] += trace(3)
    trace(sink).field -= trace(4)
    sink[1:2, ..., :] = [1, 2, 3]


def calls(a, b):
    def take(p, /, q=2, *rest, r=a + 1, s=5):
        """The default of `r` is computed."""
        return p, q, rest, r, s

    pair = (a, b)
    a = (trace, 0)[0](100)
    first = take(trace(1), s=trace(2), q=3 if b else 4)
    return first, take(*pair), take(0, *pair, 7, r=8), (lambda x, y=b: x - y)(3)


def closures(a, b):
    scale = lambda x: x * b

    def even(n: int, unused: trace = 0) -> bool:
        return scale(1) if n == 0 else odd(n - 1)

    def odd(n):
        b = -1
        return scale(b) if n == 0 else even(n - 1)

    def twice(f, x):
        return f(f(x))

    def adder(n):
        return lambda x: x + n + a

    b += 10
    return even(a), twice(scale, 2), twice(lambda x: x + b, 1), adder(1)(2)


def nonlocals(a, b):
    def bump(by):
        nonlocal a
        a += by
        return a

    def bump_twice():
        bump(bump(b))

    for _ in range(2):
        bump_twice()
    return a, bump(1), a


def matching(a, b):
    match a:
        case 0 | 1 if b:
            return -1
        case 2 as c:
            return c
        case None:
            return -2
        case other:
            return other + 10


def raising(a, b):
    if a == 3:
        raise ValueError("three", b)
    if b == 3:
        raise ValueError
    return a


def assertions(a, b):
    assert trace(a) < 4, "small"
    for i in range(a):
        assert trace(i) < 2 and trace(b) != 1
    if trace(b):
        assert -1 < trace(a) < trace(b) + 2
    else:
        assert trace(a) or trace(b)
    trace(5)
    assert not a or trace(b) is not None


def managers(a, b):
    def leave_early():
        with manager(a) as c, manager(7):
            for i in range(c):
                with manager(i):
                    if i == b:
                        return trace(i), c

    for j in range(3):
        with manager(j) as d, manager(8) as sink.field:
            if d == a:
                continue
            while trace(b) > d + 1:
                b -= 1
                if b == 2:
                    break
            if d == b:
                break
            assert trace(d) < 3
    return leave_early()

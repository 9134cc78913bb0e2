def reference(*, a, x, y, **_):
    y += a * x

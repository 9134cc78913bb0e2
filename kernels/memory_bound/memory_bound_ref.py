def reference(*, a, **_):
    return a * 1.1 + 0.1

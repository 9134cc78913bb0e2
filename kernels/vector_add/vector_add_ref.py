def reference(*, A, B, **_):
    return A + B

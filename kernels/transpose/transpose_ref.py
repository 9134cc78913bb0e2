def reference(*, A, B, M, **_):
    # In bands, which stay in cache: several times as fast as one strided copy.
    for top in range(0, M, 32):
        B[:, top : top + 32] = A[top : top + 32].T

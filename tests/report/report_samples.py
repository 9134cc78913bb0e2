"""Results to render."""

from perfgate.results import Machine, Note, Reading, Result, Revision, Row, Times

SPILLS = Note("spills", "head spills 48 bytes of registers to local memory and base spills none; try a smaller tile")
LOG = 'scan.cu(12): error: identifier "blockDimx" is undefined\n    int i = blockDimx;\n            ^\n'


def result(*rows, **fields):
    code = 1 if any(row.exit_code == 1 for row in rows) else max((row.exit_code for row in rows), default=0)
    defaults = {
        "passed": code == 0,
        "exit_code": code,
        "summary": {0: "Passed: fine.", 1: "Failed: not fine.", 3: "Not measured: no GPU."}[code],
        "base": Revision("1a2b3c4" + "0" * 33, "main"),
        "head": Revision("5d6e7f8" + "0" * 33, "tiling"),
        "machine": Machine("h100", cpu="AMD EPYC 9654", gpu="NVIDIA H100"),
    }
    return Result(rows=rows, **defaults | fields)


def timed(kernel, case, verdict, base_ns, change, p=1e-12, spread=0.003, **fields):
    head_ns = round(base_ns * (1 + change))
    measured = {
        "change": change,
        "interval": (round(change - spread, 6), round(change + spread, 6)),
        "p": p,
        "threshold": 0.01,
        "clock": "device",
        "base": Times(float(base_ns), (base_ns - 32, base_ns, base_ns + 32)),
        "head": Times(float(head_ns), (head_ns - 32, head_ns, head_ns + 32)),
    }
    return Row(kernel=kernel, case=case, verdict=verdict, **measured | fields)


REALISTIC = result(
    Row(
        kernel="scan",
        verdict="broken",
        exit_code=1,
        notes=(Note("build", "head does not compile", "kernels/scan/scan.cu", 12, LOG),),
    ),
    timed("matmul", "large", "slower", 276_000, 0.052, 3e-12, exit_code=1, notes=(SPILLS,), values={"M": 2048}),
    timed("reduce", "large", "slower", 45_000, 0.081, 0.0, exit_code=1, pin="9f8e7d6" + "0" * 33),
    timed(
        "softmax",
        "rows",
        "slower",
        18_400,
        1.77,
        2e-17,
        0.04,
        clock="call",
        accepted="needs a scratch buffer",
        clocks=(Reading("device", "faster", -0.07, (-0.08, -0.06), 1e-9, 0.01, 9000.0, 8370.0),),
    ),
    timed("matmul", "small", "inconclusive", 7_900, 0.011, 0.004, 0.012, notes=(SPILLS,)),
    timed("transpose", "square", "faster", 1_240_000, -0.565, 7e-18),
    Row(kernel="gelu", case="1e5", verdict="new", clock="device", head=Times(1504.0, (1504,))),
    timed("reduce", "large", "same", 48_500, 0.0012, 0.43),
    Row(kernel="wgmma", verdict="skipped"),
    Row(kernel="saxpy", verdict="identical"),
    summary="Failed: 1 broken, 2 slower.",
    notes=(Note("lock", "uv.lock changed, but both sides ran in one environment"),),
)

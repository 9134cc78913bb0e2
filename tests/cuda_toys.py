"""Small CUDA kernels whose time and faults a test can choose."""

from toys import DOUBLING, declaration

CUDA_SOURCE = "kernels/double/double.cu"
LAUNCH = "twice<<<(n + 255) / 256, 256>>>(x, y, n);"
DEVICE = "if (i < n) y[i] = 2 * x[i];"


def device_function(body=DEVICE, cycles=40_000, name="twice"):
    """40,000 cycles are about 20 µs."""
    return f"""
__global__ void {name}(const float *x, float *y, int n) {{
    long long end = clock64() + ({cycles});
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    {body}
    while (clock64() < end) {{}}
}}
"""


def launcher(host=LAUNCH, **options):
    return f'{device_function(**options)}extern "C" void solve(const float *x, float *y, int n) {{\n{host}\n}}\n'


def cuda_kernel(text, top="", name="double", **options):
    files = {"double.cu": text, "kernel.toml": declaration(top, **options), "double_ref.py": DOUBLING}
    return {f"kernels/{name}/{file}": content for file, content in files.items()}

#include <ATen/core/Tensor.h>
#include <torch/library.h>

void launch_silu(const float *x, float *y, int n);

static void silu(const at::Tensor &x, const at::Tensor &y) {
    launch_silu(x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
}

TORCH_LIBRARY(example, m) { m.def("silu(Tensor x, Tensor(a!) y) -> ()", silu); }

"""torch.ops.warpsmith: opcheck, gradients, tracing and torch.compile."""

import io

import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

import stand_in
import warpsmith.torch
from op_cases import CASES, as_tuple, check
from running import in_a_new_python
from warpsmith._ops.registry import OPS

DEVICE = stand_in.DEVICE
every_op = pytest.mark.parametrize("case", CASES.values(), ids=CASES)

WITHOUT_GRADIENT = {
    *("threshold", "edge_detect", "histogram", "bev_pool_v2"),
    *("shortest_path", "all_pairs_shortest_path", "min_spanning_tree"),
}


def needing_grad(case, dtype=torch.float32, device=DEVICE):
    return OPS[case.name].with_arrays(
        case.arguments(device, dtype), lambda x: x.requires_grad_(x.is_floating_point())
    )


def leaves(arguments):
    return [x for x in arguments if isinstance(x, torch.Tensor) and x.requires_grad]


@every_op
def test_opcheck(case):
    arguments = case.arguments(DEVICE) if case.name in WITHOUT_GRADIENT else needing_grad(case)
    outcomes = torch.library.opcheck(getattr(torch.ops.warpsmith, case.name).default, arguments)
    assert set(outcomes.values()) == {"SUCCESS"} and len(outcomes) == 4


@every_op
def test_an_input_that_requires_grad_gets_a_gradient_or_an_error(case):
    function, arguments = getattr(warpsmith, case.name), needing_grad(case)
    with torch.no_grad():
        check(case, arguments, function(*arguments))
    if case.name in WITHOUT_GRADIENT:
        with pytest.raises(NotImplementedError, match=f"{case.name}: .* requires grad, but"):
            function(*arguments)
        return
    result = as_tuple(function(*arguments))[0]
    assert result.requires_grad == (result.is_floating_point() and bool(leaves(arguments)))
    if not result.requires_grad:
        return

    # Against a central difference of the FP64 form, along a random direction for each input.
    weights = torch.randn(result.shape)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        gradients = torch.autograd.grad(result, leaves(arguments), weights.to(DEVICE))
    for leaf, gradient in zip(leaves(arguments), gradients, strict=True):
        step = torch.randn(leaf.shape, dtype=torch.float64) * 1e-7

        def loss(moved, leaf=leaf):
            (value,) = case.expected(*(moved if x is leaf else x for x in arguments))
            return (value.detach().reshape(weights.shape) * weights).sum()

        difference = (loss(leaf.cpu().double() + step) - loss(leaf.cpu().double() - step)) / 2
        terms = gradient.cpu().double() * step
        assert abs(terms.sum() - difference) <= 1e-4 * terms.abs().sum()


def test_gradients_of_a_tensor_passed_twice_of_a_constant_and_of_a_gradient():
    x = torch.tensor([[3.0]], device=DEVICE, requires_grad=True)
    (first,) = torch.autograd.grad(warpsmith.matmul(x, x), x, create_graph=True)
    assert (first.item(), torch.autograd.grad(first, x)[0].item()) == (6, 2)
    assert torch.autograd.grad(warpsmith.matrix_power(x, 0), x)[0].item() == 0
    assert torch.autograd.grad(warpsmith.linear(x.detach(), x), x)[0].item() == 3


def test_other_kinds_of_gradient_are_refused():
    x = torch.ones(3, device=DEVICE)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        warpsmith.relu(forward_ad.make_dual(x, x))
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(warpsmith.relu, (x,), (x,))
    with pytest.raises(NotImplementedError, match=r"torch\.func"):
        torch.func.grad(lambda x: warpsmith.sum_dim(x, 0))(x)


def test_every_function_compiles_without_a_graph_break():
    calls = [(getattr(warpsmith, name), case.arguments(DEVICE)) for name, case in CASES.items()]
    compiled = torch.compile(
        lambda: [function(*arguments) for function, arguments in calls],
        fullgraph=True,
        backend="inductor" if DEVICE == "cuda" else "aot_eager",
    )
    for case, (_, arguments), results in zip(CASES.values(), calls, compiled(), strict=True):
        check(case, arguments, results)


def test_the_first_call_may_be_a_compiled_one():
    code = """import warpsmith, torch, stand_in
compiled = torch.compile(lambda x: warpsmith.relu(x - 1), fullgraph=True, backend="eager")
print(compiled(torch.arange(3.0, device=stand_in.DEVICE)).tolist())"""
    assert in_a_new_python(code) == "[0.0, 0.0, 1.0]"


def block(x, weight):
    hidden = warpsmith.gelu(warpsmith.linear(warpsmith.rms_norm(x), weight))
    return warpsmith.sum_dim(warpsmith.softmax(hidden, dim=0).T, -1, keepdim=True), hidden


def block_inputs(rows=5):
    return torch.randn(rows, 8, device=DEVICE), torch.randn(6, 8, device=DEVICE)


def test_one_compilation_serves_all_sizes():
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    def pooled_block(x, weight):
        return warpsmith.max_pool_2d(block(x, weight)[1], 3, 2, 1)

    compiled = torch.compile(pooled_block, fullgraph=True, dynamic=True, backend=backend)
    for rows in (5, 9, 20):
        inputs = block_inputs(rows)
        assert compiled(*inputs).equal(pooled_block(*inputs))
    assert len(graphs) == 1


def test_a_compiled_model_trains():
    inputs = [x.requires_grad_() for x in block_inputs()]
    compiled = torch.compile(block, fullgraph=True, backend="aot_eager")
    got, wanted = (torch.autograd.grad(f(*inputs)[1].sum(), inputs) for f in (compiled, block))
    torch.testing.assert_close(got, wanted)


class Block(torch.nn.Module):
    def forward(self, x, weight):
        return block(x, weight)


def saved_and_loaded(inputs):
    file = io.BytesIO()
    torch.export.save(torch.export.export(Block(), inputs), file)
    return torch.export.load(io.BytesIO(file.getvalue())).module()


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace:DeprecationWarning")
@pytest.mark.parametrize(
    "trace",
    [saved_and_loaded, lambda x: make_fx(block)(*x), lambda x: torch.jit.trace(block, x)],
    ids=["export", "make_fx", "jit"],
)
def test_tracers_see_the_ops(trace):
    traced, inputs = trace(block_inputs()), block_inputs()
    torch.testing.assert_close(traced(*inputs), block(*inputs), rtol=0, atol=0)


def test_meta_tensors_vmap_and_inference_mode():
    x, weight = block_inputs()
    assert block(x.to("meta"), weight.to("meta"))[0].shape == (6, 1)
    torch.testing.assert_close(torch.vmap(warpsmith.softmax)(x), x.softmax(-1))
    with torch.inference_mode():
        torch.testing.assert_close(torch.ops.warpsmith.softmax(x.T), x.T.softmax(-1))


def test_attentions_output_may_change_in_place_before_the_backward_pass():
    q = torch.randn(1, 2, 5, 8, device=DEVICE, requires_grad=True)
    ours, theirs = (
        torch.autograd.grad(output.mul_(2).square().sum(), q)[0]
        for output in (warpsmith.scaled_dot_attention(q, q, q), (q @ q.mT / 8**0.5).softmax(-1) @ q)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)

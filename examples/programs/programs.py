"""Ordinary FP32 PyTorch programs. None of them knows about warpsmith.

Each is built from a seed, with random weights, so nothing is downloaded. `small` cuts one
down to a size that a CPU runs at once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


@dataclass
class Program:
    model: nn.Module
    inputs: dict[str, Tensor]
    forward: Callable[..., Tensor]
    """Takes the model and the inputs. A training step's result is its loss."""
    trains: bool

    def run(self, optimizer: torch.optim.Optimizer | None = None) -> list[Tensor]:
        """The output, or else the gradients of one step."""
        with torch.set_grad_enabled(self.trains):
            result = self.forward(self.model, **self.inputs)
        if not self.trains:
            return [result]
        self.model.zero_grad()
        result.backward()
        if optimizer is not None:
            optimizer.step()
        return [weight.grad for weight in self.model.parameters() if weight.grad is not None]

    def widen(self) -> None:
        """Makes it an FP64 program."""
        self.model.double()
        for name, value in self.inputs.items():
            self.inputs[name] = value.double() if value.is_floating_point() else value


def _transformer(kind: str, trains: bool, small: bool) -> Program:
    import transformers as hf

    def sizes(width: int, layers: int, heads: int, **rest: int) -> dict[str, int]:
        if small:
            width, layers, heads, rest = 64, 1, 4, dict.fromkeys(rest, 2) | {"vocab_size": 99}
        return {
            "hidden_size": width,
            "num_hidden_layers": layers,
            "num_attention_heads": heads,
        } | rest

    def tokens(config: Any, batch: int, length: int) -> dict[str, Tensor]:
        ids = torch.randint(config.vocab_size, (2, 16) if small else (batch, length))
        return {"input_ids": ids, "labels": ids}

    if kind == "bert":
        config = hf.BertConfig(**sizes(1024, 24, 16, intermediate_size=4096))
        model, inputs = hf.BertForMaskedLM(config), tokens(config, 16, 512)
        batch, length = inputs["input_ids"].shape
        inputs["attention_mask"] = torch.arange(length) < torch.randint(
            length // 4, length, (batch, 1)
        )
        masked = inputs["attention_mask"] & (torch.arange(length) % 7 == 0)
        inputs["labels"] = inputs["labels"].where(masked, -100)
    elif kind == "gpt2":
        config = hf.GPT2Config(**sizes(768, 12, 12), use_cache=False)
        model, inputs = hf.GPT2LMHeadModel(config), tokens(config, 8, 1024)
    elif kind == "llama":
        shape = sizes(2048, 16, 32, intermediate_size=8192, num_key_value_heads=8)
        config = hf.LlamaConfig(**shape, use_cache=False)
        model, inputs = hf.LlamaForCausalLM(config), tokens(config, 4, 1024)
    else:
        config = hf.ViTConfig(**sizes(768, 12, 12), num_labels=1000)
        model, batch = hf.ViTForImageClassification(config), 2 if small else 64
        inputs = {
            "pixel_values": torch.randn(batch, 3, 224, 224),
            "labels": torch.randint(1000, (batch,)),
        }
    # Biases start as zeros and gains as ones, which would hide a mistake in applying either.
    for weight in model.parameters():
        if weight.dim() == 1:
            weight.data += 0.02 * torch.randn_like(weight)
    if not trains:
        del inputs["labels"]
    # Without dropout, so that runs can be compared.
    return Program(model.eval(), inputs, lambda model, **inputs: model(**inputs)[0], trains)


def _potential(small: bool) -> Program:
    """Energies from an MLP, trained on their gradients: a backward pass of a backward pass."""
    rows, width = 50 if small else 200_000, 256
    layers = [nn.Linear(128, width), nn.SiLU()]
    for _ in range(2):
        layers += [nn.Linear(width, width), nn.SiLU()]

    def loss(model: nn.Module, x: Tensor, forces: Tensor) -> Tensor:
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
        return (slope + forces).square().mean()

    inputs = {"x": torch.randn(rows, 128), "forces": 0.01 * torch.randn(rows, 128)}
    return Program(nn.Sequential(*layers, nn.Linear(width, 1)), inputs, loss, True)


def _gaussian_process(small: bool) -> Program:
    """A sparse variational GP, whose products are of Gaussian kernel matrices."""
    import gpytorch as gp

    rows, inducing = (50, 8) if small else (32768, 2048)

    class Process(gp.models.ApproximateGP):
        def __init__(self, points: Tensor) -> None:
            belief = gp.variational.CholeskyVariationalDistribution(len(points))
            super().__init__(gp.variational.VariationalStrategy(self, points, belief))
            self.mean, self.kernel = gp.means.ConstantMean(), gp.kernels.RBFKernel()
            self.likelihood = gp.likelihoods.GaussianLikelihood()

        def forward(self, x: Tensor) -> Any:
            return gp.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    def loss(model: Any, x: Tensor, y: Tensor) -> Tensor:
        return -gp.mlls.VariationalELBO(model.likelihood, model, len(y))(model(x), y)

    x = torch.randn(rows, 8)
    model = Process(torch.randn(inducing, 8))
    model(x[:2])  # The first call draws the starting values.
    return Program(model, {"x": x, "y": x.sum(1).sin()}, loss, True)


def _equivariant_layer(small: bool) -> Program:
    """A tensor product with a radial network's weights for each edge, and a linear mixing."""
    from e3nn import o3
    from e3nn.nn import FullyConnectedNet

    edges, copies = (20, 2) if small else (20_000, 32)
    features, harmonics = o3.Irreps(f"{copies}x0e + {copies}x1o"), o3.Irreps.spherical_harmonics(2)
    product = o3.FullyConnectedTensorProduct(features, harmonics, features, shared_weights=False)
    radial = FullyConnectedNet([16, 64, 64, product.weight_numel], torch.nn.functional.silu)

    def loss(model: Any, x: Tensor, directions: Tensor, basis: Tensor) -> Tensor:
        product, radial, mix = model
        return mix(product(x, directions, radial(basis))).square().mean()

    inputs = {
        "x": features.randn(edges, -1),
        "directions": o3.spherical_harmonics(harmonics, torch.randn(edges, 3), True),
        "basis": torch.rand(edges, 16),
    }
    return Program(
        nn.ModuleList([product, radial, o3.Linear(features, features)]), inputs, loss, True
    )


TRANSFORMERS = ("bert", "gpt2", "vit", "llama")
PROGRAMS: dict[str, Callable[[bool], Program]] = {
    **{
        f"{kind}-{'training' if trains else 'inference'}": partial(_transformer, kind, trains)
        for kind in TRANSFORMERS
        for trains in (False, True)
    },
    "potential": _potential,
    "gpytorch": _gaussian_process,
    "e3nn": _equivariant_layer,
}


def build(name: str, device: str, small: bool = False) -> Program:
    torch.manual_seed(0)
    with torch.device(device):
        program = PROGRAMS[name](small)
    program.model.to(device)
    return program

"""Tiny problems of our own in the format of each public suite."""

import json
import textwrap

import pytest


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text))
    return path


def module(name, forward, init="pass", top=""):
    def body(text):
        return textwrap.indent(textwrap.dedent(text).strip(), " " * 8)

    return (
        f"import torch\nfrom torch import nn\n{textwrap.dedent(top)}\n"
        f"class {name}(nn.Module):\n"
        f"    def __init__(self, width):\n        super().__init__()\n{body(init)}\n"
        f"    def forward(self, x, *more):\n{body(forward)}\n"
    )


def model_new(forward, init="pass", top=""):
    return module("ModelNew", forward, init, top)


def kernelbench(forward, init="pass", inputs="torch.rand(batch_size, width)", width=64):
    return module("Model", forward, init) + (
        f"batch_size = 8\nwidth = {width}\n"
        f"def get_inputs():\n    return [{inputs}]\n"
        "def get_init_inputs():\n    return [width]\n"
    )


RELU = kernelbench("return x.relu()")

DEFINITION = {
    "name": "scaled_norm",
    "axes": {
        "rows": {"type": "var"},
        "half": {"type": "const", "value": 128},
        "width": {"type": "expr", "expression": "half * 2"},
    },
    "inputs": {
        "x": {"shape": ["rows", "width"], "dtype": "bfloat16"},
        "norm_weight": {"shape": ["width"], "dtype": "bfloat16"},
        "eps": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"y": {"shape": ["rows", "width"], "dtype": "bfloat16"}},
    "reference": """\
import torch
def run(x, norm_weight, eps):
    wide = x.to(torch.float32)
    normed = wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)
    return (normed * norm_weight.float()).to(x.dtype)
""",
}
WORKLOAD = {
    "uuid": "first",
    "axes": {"rows": 4},
    "inputs": {
        "x": {"type": "random"},
        "norm_weight": {"type": "random"},
        "eps": {"type": "scalar", "value": 1e-5},
    },
    "tolerance": {"max_atol": 0.02, "required_match_ratio": 0.99},
}
SOLUTION = {
    "name": "in_two_files",
    "definition": "scaled_norm",
    "spec": {"languages": ["pytorch"], "entry_point": "main.py::run"},
    "sources": [
        {
            "path": "main.py",
            "content": "from parts import run as norm\n"
            "def run(x, w, eps, y):\n    y.copy_(norm(x, w, eps))\n",
        },
        {"path": "parts.py", "content": DEFINITION["reference"]},
    ],
}


def sol_problem(folder, definition=DEFINITION, workload=WORKLOAD):
    write(folder / "definition.json", definition)
    write(folder / "workload.jsonl", workload)
    return folder


TASK = {
    "files": [
        {"name": "submission.py", "source": "@SUBMISSION@"},
        {"name": "reference.py", "source": "reference.py"},
        {"name": "helpers.py", "source": "../helpers.py"},
    ],
    "lang": "py",
    "tests": [{"size": 17, "seed": 3}],
    "benchmarks": [{"size": 4096, "seed": 5}],
}
ADDITION = """\
import torch
from helpers import close
def generate_input(size, seed):
    generator = torch.Generator(device="cuda").manual_seed(seed)
    a, b = (torch.randn(size, size, device="cuda", generator=generator) for _ in "ab")
    return a, {"b": b.t(), "alpha": 2}, torch.empty(size, size, device="cuda")
def ref_kernel(data):
    a, more, out = data
    return torch.add(a, more["b"], alpha=more["alpha"], out=out)
def check_implementation(data, output):
    return close(output, ref_kernel(data)), "it is not close"
"""


def gpu_mode_task(folder, reference=ADDITION, task=TASK):
    """JSON is YAML too."""
    pytest.importorskip("yaml")
    write(folder / "task.yml", task)
    write(folder / "reference.py", reference)
    write(
        folder.parent / "helpers.py",
        "def close(a, b):\n    return bool(((a - b).abs() < 0.1).all())\n",
    )
    return folder

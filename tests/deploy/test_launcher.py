import ctypes
import json
import random
import struct
import subprocess

import pytest

from deploying import HERE, MATMUL, SPREAD, built, launch_widths, signature_library
from warpsmith._aot import bundle, expression
from warpsmith._aot.launcher import Launcher, Tensor, c_tensors
from warpsmith._aot.tables import Error

STORED = HERE / "stored/version-1.bundle"


def spread(launcher, n=1000, gap=3, address=0x1000, dtype="fp32", **attributes):
    inputs, attributes = [Tensor(dtype, (n,), address)], {"gap": gap, **attributes}
    wide, tile = launcher.infer(inputs, attributes, 2)
    outputs = [wide._replace(address=0x2000), tile._replace(address=0x3000)]
    launcher.run(inputs, outputs, attributes, stream=7)


def matmul(launcher, m=300, n=256, k=64, address=0x1000):
    inputs = [Tensor("fp16", (m, k), address), Tensor("fp16", (k, n), 0x2000)]
    launcher.run(inputs, [Tensor("fp16", (m, n), 0x3000)], {}, stream=7)


def spread_folder():
    return built(SPREAD, "--emit", "library")


def edited(folder, edit, source=STORED):
    """A bundle whose checksum is right, but whose JSON has been changed."""
    about, code = bundle.read(source)
    edit(about)
    (folder / "edited.bundle").write_bytes(bundle.seal(json.dumps(about).encode(), code))
    return Launcher(folder / "edited.bundle")


def bits(kind, value):
    return int.from_bytes(struct.pack(kind, value), "little")


@pytest.fixture
def launcher():
    return Launcher(spread_folder() / "spread.bundle")


def test_a_node_zeroes_and_then_launches_on_the_stream(driver, launcher):
    spread(launcher)
    _, memset, launch = driver.calls()
    assert memset == {"call": "memset", "address": 0x2000, "byte": 0, "bytes": 12000, "stream": 7}
    assert launch["values"] == [0x1000, 0x2000, 0x3000, 1000, 3, bits("f", 2), 0, 0]
    assert [launch[key] for key in ("x", "y", "z", "threads", "stream")] == [4, 1, 1, 128, 7]


@pytest.mark.parametrize(
    ("options", "stem"),
    [
        ({"n": 33}, "fp32"),
        ({"n": 32}, "fp32.case1"),
        ({"dtype": "fp16"}, "fp16"),
        ({"address": 0x1004}, "fp32.unhinted"),
        ({"address": 0x1002, "dtype": "fp16", "n": 0}, "fp16.case1.unhinted"),
    ],
)
def test_dtypes_cases_and_hints_pick_the_image(driver, launcher, options, stem):
    spread(launcher, **options)
    cubin = (spread_folder() / f"spread.sm_90.{stem}.cubin").read_bytes()
    assert driver.launch()["checksum"] == sum(at * byte for at, byte in enumerate(cubin))


@pytest.mark.parametrize(
    ("architecture", "target"),
    [
        (80, "sm_80"),
        (86, "sm_80"),
        (87, "ptx"),
        (89, "sm_80"),
        (90, "sm_90"),
        (100, "ptx"),
        (121, "ptx"),
    ],
)
def test_the_gpu_picks_a_cubin_or_the_ptx(driver, launcher, capfd, architecture, target):
    driver.become(architecture)
    for _ in range(2):
        spread(launcher)
        assert driver.launch()["target"] == target
    said = capfd.readouterr().err.count(f"sm_{architecture} GPU falls back to PTX")
    assert said == (target == "ptx")


def test_a_cubin_that_fails_to_load_gives_way_to_the_ptx(driver, launcher, capfd):
    driver.become(cubins=False)
    spread(launcher)
    assert [call.get("target", call["call"]) for call in driver.calls()] == [
        "load",
        "memset",
        "ptx",
    ]
    assert "cannot load the cubin" in capfd.readouterr().err


def test_without_memory_pools_scratch_outlasts_its_kernel(driver):
    driver.become(pools=False)
    matmul(Launcher(built(MATMUL) / "matmul.bundle"))
    assert [call["call"] for call in driver.calls()[-4:]] == ["allocate", "launch", "wait", "free"]


def test_an_older_gpu_and_a_missing_context_are_named(driver, launcher):
    driver.become(75)
    with pytest.raises(Error, match="no code for this GPU"):
        spread(launcher)
    driver.become(context=False)
    with pytest.raises(Error, match="no CUDA context"):
        spread(launcher)


def test_code_is_loaded_once_and_given_back(driver):
    before, launcher = driver.resources(), Launcher(STORED)
    for device in (0, 1, 0):
        driver.become(device=device)
        spread(launcher)
    assert [call["call"] for call in driver.calls()].count("load") == 1
    assert driver.resources() == before + 1
    del launcher
    assert driver.resources() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gap": 0}, r"spread: it needs gap >= 1, but the inputs are fp32\[1000\]"),
        ({"gap": -1}, r"wide: fp32\[-1000\] has a negative extent"),
        ({"n": 256001}, r"n <= 1000 \* BLOCK \(BLOCK is 256\)"),
        ({"gap": 2**62}, "overflows 64 bits"),
        ({"gap": 1.5}, "gap is a float"),
        ({"gain": 1e39}, "gain is 1e.39, which does not fit fp32"),
        ({"gian": 1}, "no attribute 'gian'; it has: gap, gain"),
        ({"dtype": "bf16"}, r"inputs are \(bf16\), but must be one of \(fp16\), \(fp32\)"),
        ({"dtype": "half"}, "'half' is no dtype"),
        ({"address": 0x1001}, "not aligned for fp32"),
        ({"address": 0}, "x is null"),
    ],
)
def test_a_bad_call_is_refused(driver, launcher, options, message):
    with pytest.raises(Error, match=message):
        spread(launcher, **options)
    assert driver.calls() == []


def test_ranks_counts_and_output_shapes_are_checked(launcher):
    x, tile = Tensor("fp32", (4,), 16), Tensor("i32", (), 16)
    for inputs, outputs, message in [
        ([Tensor("fp32", (2, 2), 16)], [x, tile], "x has rank 2, but must have 1"),
        ([Tensor("fp32", (1,) * 9, 16)], [x, tile], "rank 9"),
        ([x, x], [x, tile], "given 2 inputs, but takes 1: x"),
        ([x], [x], "given 1 outputs"),
        ([x], [x, tile], r"wide is fp32\[4\], but must be fp32\[8\]"),
    ]:
        with pytest.raises(Error, match=message):
            launcher.run(inputs, outputs, {"gap": 2})
    with pytest.raises(Error, match="gap is missing"):
        launcher.infer([x], {}, 2)


def test_scratch_and_large_shared_memory(driver):
    launcher = Launcher(built(MATMUL) / "matmul.bundle")
    for device in (0, 1):
        driver.become(device=device)
        matmul(launcher)
        allocation, launch, free = driver.calls()[-3:]
        scratch, unused = launch["values"][-2:]
        assert launch["shared"] > 48 * 1024
        assert scratch % 128 == 0 and unused == 0
        assert allocation["address"] <= scratch
        assert scratch + 3 * 2 * 384 <= allocation["address"] + allocation["bytes"]
        assert (allocation["stream"], free["address"]) == (7, allocation["address"])
    driver.become(80)
    matmul(launcher)
    assert driver.launch()["values"][-2:] == [0, 0]
    matmul(launcher, m=0)
    assert driver.calls() == []
    driver.become(device=2, shared=64 * 1024)
    with pytest.raises(Error, match="shared memory, but this GPU has 65536"):
        matmul(launcher)


def test_strict_hints_and_the_grid_limit_refuse():
    launcher = Launcher(built(MATMUL) / "matmul.bundle")
    for options, message in [
        ({"k": 60}, "k must be a multiple of 8"),
        ({"address": 0x1008}, "a must be a multiple of 16"),
        ({"n": 128 * 65536}, "the grid is 3 x 65536 x 1"),
        ({"m": 2**31}, "m is 2147483648, which does not fit i32"),
    ]:
        with pytest.raises(Error, match=message):
            matmul(launcher, **options)


def test_scalars_keep_their_widths(driver):
    values = [True, -2, -3, -4, -5, 255, 2**64 - 1, 1.5, -2.5, 0.1, 0.1]
    assert launch_widths(0x1000, values) == 0
    packed = [bits(kind, value) for kind, value in zip("?bhiqBQe", values, strict=False)]
    reals = [bits("f", -2.5) >> 16, bits("f", 0.1), bits("d", 0.1)]
    assert driver.launch()["values"] == [0x1000, *packed, *reals, 0, 0, 0]
    assert launch_widths(0x1000, [*values[:7], 70000, *values[8:]]) == 1


def test_clusters_launch_attributes_and_the_hint_one(driver):
    options = ("--option", "launch_pdl=true", "--option", "launch_cooperative_grid=true")
    flags = ("--ctas", "16", "--arch", "sm_90", *options)
    library = signature_library("copy", "*fp32, *fp32, i32, i32:1, 4096", *flags)
    library.copy_launch.argtypes = [ctypes.c_int64] * 8
    assert library.copy_launch(16, 32, 100, 1, 3, 1, 1, 0) == 0
    launch = driver.launch()
    assert [launch[key] for key in ("x", "cluster", "pdl", "cooperative")] == [48, 16, 1, 1]
    assert launch["values"] == [16, 32, 100, 0, 0]
    assert library.copy_launch(16, 32, 100, 2, 3, 1, 1, 0) == 0
    assert driver.launch()["values"] == [16, 32, 100, 2, 0, 0]
    driver.become(100)
    assert library.copy_load() == 1
    assert b"--arch sm_100" in library.copy_last_error()


def test_the_c_library_of_a_node(driver):
    folder = spread_folder()
    subprocess.run(
        ["cc", "-std=c99", "-pedantic", "-Werror", "-fsyntax-only", folder / "spread.h"], check=True
    )
    needed = subprocess.check_output(["readelf", "-d", folder / "libspread.so"], text=True)
    assert "cuda" not in needed and "warpsmith" not in needed and "python" not in needed
    library = ctypes.CDLL(folder / "libspread.so")
    inputs, outputs = c_tensors([Tensor("fp16", (5,), 16)]), c_tensors([Tensor("", ())] * 2)
    attributes = ctypes.c_int64(2), ctypes.c_double(0.5)
    assert library.spread_infer(inputs, outputs, *attributes) == 0
    assert [(t.dtype, t.shape[: t.rank]) for t in outputs] == [(b"fp16", [10]), (b"i32", [])]
    outputs[0].data, outputs[1].data = 32, 48
    assert library.spread_load() == 0
    driver.calls()
    assert library.spread_run(inputs, outputs, *attributes, None) == 0
    assert driver.calls()[1]["values"] == [16, 32, 48, 5, 2, bits("f", 0.5), 0, 0]
    assert library.spread_run(None, outputs, *attributes, None) == 1


def test_a_bundle_of_format_1_opens(driver):
    spread(Launcher(STORED), gain=3)
    assert driver.launch()["values"] == [0x1000, 0x2000, 0x3000, 1000, 3, bits("f", 3), 0, 0]


def test_a_cut_or_damaged_bundle_is_refused(tmp_path):
    data, path, draw = STORED.read_bytes(), tmp_path / "bad.bundle", random.Random(1)
    places = [*range(64), *draw.sample(range(64, len(data)), 100)]
    flipped = [data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :] for at in places]
    for bad in [*(data[:at] for at in places), *flipped, data + b"\0"]:
        path.write_bytes(bad)
        for read in (Launcher, bundle.read):
            with pytest.raises(Error, match=r"cut short|damaged|no bundle|has format"):
                read(path)
    path.write_bytes(bundle.seal(b"[" * 100_000, b""))
    with pytest.raises(Error, match="nested too deeply"):
        Launcher(path)
    with pytest.raises(Error, match="not a file"):
        Launcher(tmp_path)


def drop_a_scratch_pointer(about):
    for image in about["images"]:
        image["parameters"].pop()


def rename_the_entry(about):
    for image in about["images"]:
        image["entry"] = "other"


def widen_an_argument(about):
    for image in about["images"]:
        image["arguments"][3]["type"], image["parameters"][3]["size"] = "i64", 8


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (drop_a_scratch_pointer, "has 8 parameters, not 7"),
        (widen_an_argument, "n has 4 bytes in the code, not 8"),
        (rename_the_entry, "cannot find the bundle's entry"),
    ],
)
def test_a_bundle_that_does_not_match_its_code_never_launches(driver, tmp_path, edit, message):
    launcher = edited(tmp_path, edit)
    for _ in range(2):
        with pytest.raises(Error, match=message):
            spread(launcher)
    assert "launch" not in [call["call"] for call in driver.calls()]


def run_steps(launcher):
    x, y = Tensor("fp16", (40, 64), 0x1000), Tensor("fp16", (40, 64), 0x9000)
    launcher.run([x], [y, Tensor("fp32", (64,), 0x20000)], {})


def test_a_bundle_of_format_2_opens(driver):
    run_steps(Launcher(HERE / "stored/version-2.bundle"))
    calls = [call["call"] for call in driver.calls() if call["call"] != "load"]
    assert calls == ["allocate", "encode", "copy", "memset", "launch", "launch", "free"]


@pytest.mark.parametrize(("version", "call"), [(1, spread), (2, run_steps)])
def test_fuzzed_json_runs_or_is_refused(tmp_path, version, call):
    draw, outcomes = random.Random(2), set()
    odd = [None, -1, 0, 1, 2, 9, 2**31, 2**63, -(2**63), 0.5, "", "+", "fp64", [], [[]], {}, True]

    def places(value):
        for key in range(len(value)) if isinstance(value, list) else value:
            # The stand-in is not hardened against code that starts or ends anywhere.
            if key != "offset" and not (key == "size" and "offset" in value):
                yield value, key
            if isinstance(value[key], list | dict):
                yield from places(value[key])

    def edit(about):
        container, key = draw.choice(list(places(about)))
        if draw.random() < 0.2:
            del container[key]
        else:
            container[key] = draw.choice(odd)

    for _ in range(600):
        try:
            call(edited(tmp_path, edit, HERE / f"stored/version-{version}.bundle"))
            outcomes.add("ran")
        except Error as error:
            outcomes.add("inconsistent" if "inconsistent" in str(error) else "refused")
    assert outcomes == {"ran", "inconsistent", "refused"}


def random_expression(draw, depth):
    if depth == 0:
        return draw.choice(["n", "gap", str(draw.randint(-9, 9))])
    a, b, c = (random_expression(draw, draw.randrange(depth)) for _ in range(3))
    binary = ["+", "-", "*", "//", "%", "<", "<=", ">", ">=", "==", "!="]
    others = [f"cdiv({a}, {b})", f"min({a}, {b}, {c})", f"max({a}, {b})", f"(-{a})", f"(not {a})"]
    others += [f"next_power_of_2({a})"]
    others += [f"({a} < {b} <= {c})", f"({a} > 0 and {b} > 0)", f"({a} > 0 or {b} > 0)"]
    return draw.choice([*(f"({a} {op} {b})" for op in binary), *others])


def test_expressions_mean_what_they_do_in_python(driver, tmp_path):
    draw, compared = random.Random(3), 0
    names = {"n": expression.Term([["extent", 0, 0]]), "gap": expression.Term([["attribute", 0]])}
    for _ in range(400):
        text, n, gap = random_expression(draw, 3), draw.randint(33, 99), draw.randint(1, 9)
        try:
            steps = expression.lower(text, expression.Scope(names, {}), whole=True)
            in_python = expression.evaluate(steps, [[n]], [gap])
        except (Error, ZeroDivisionError) as error:
            assert "zero" in str(error)
            continue

        def edit(about, steps=steps):
            for image in about["images"]:
                image["arguments"][4]["value"] = steps

        spread(edited(tmp_path, edit), n, gap)
        functions = {
            "cdiv": lambda a, b: -(-a // b),
            "next_power_of_2": lambda a: 1 << (a - 1).bit_length() if a > 0 else 0,
        }
        wanted = eval(text, {"n": n, "gap": gap, **functions})
        assert (in_python, driver.launch()["values"][4]) == (wanted, wanted % 2**64), text
        compared += 1
    assert compared > 300

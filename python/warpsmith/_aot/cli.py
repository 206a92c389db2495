"""The command line of `warpsmith aot`."""

import argparse
import json
import re
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from warpsmith._aot import building, bundle, gpus, manifest, tuning
from warpsmith._aot.gpu_bench import GpuBench
from warpsmith._aot.libraries import CPUS, KINDS, Linker
from warpsmith._aot.manifest import Config
from warpsmith._aot.project import Project, Target
from warpsmith._aot.steps import Pipeline
from warpsmith._aot.tables import Error, Json, identifier, shown, within

_OVERRIDES = ("signature", "arch", "warps", "stages", "ctas", "strict_hints", "hooks")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="warpsmith aot",
        description="Compile a Triton kernel to cubins, a bundle, a C library and plugins. "
        "Options override a manifest's keys.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        metavar="FILE.py:NAME|MANIFEST.toml|FILE.bundle",
        help="several share a library",
    )
    add("-o", "--out", type=Path, required=True, metavar="DIR")
    add("--signature", help='the arguments in order, such as "*fp32:16, i32, fp32, 1024"')
    add("--arch", action="append", help="sm_80,sm_90 by default; also orin and thor")
    add("--warps", type=int, metavar="N", help="4 by default")
    add("--stages", type=int, metavar="N", help="3 by default")
    add("--ctas", type=int, metavar="N", help="blocks in a cluster; 1 by default")
    add("--dtypes", action="append", default=[], metavar="T=fp16,fp32", help="variants of a type")
    add("--option", action="append", default=[], metavar="NAME=VALUE", help="for Triton's compiler")
    add("--strict-hints", action="store_true", default=None, help="refuse what breaks a hint")
    add(
        "--no-hooks",
        dest="hooks",
        action="store_false",
        default=None,
        help="leave the work of pre_hook, reset_to_zero and heuristics to the caller",
    )
    add("--name", help="of the files and the C functions; the kernel's by default")
    add("--emit", action="append", default=[], metavar="KINDS", help=f"any of {','.join(KINDS)}")
    add("--cpu", help=f"of the libraries: {' or '.join(CPUS)}; that of CXX by default")
    add("--tune", action="store_true", help="try the manifest's [tune] candidates on this GPU")
    add(
        "--tuning",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="a record of --tune",
    )
    add("--depfile", type=Path, help=argparse.SUPPRESS)
    return parser


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise Error(f"{flag} is {shown(text)}, but must be NAME=VALUE")
    return {name.strip(): value.strip() for name, value in (text.split("=", 1) for text in texts)}


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _option(text: str) -> object:
    flags = {"true": True, "false": False}
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else flags.get(text.lower(), text)


def _project(text: str, options: argparse.Namespace) -> Project | Pipeline:
    path = Path(text)
    has_manifest = path.suffix.lower() == ".toml"
    with within(path if has_manifest else None):
        values: Json = manifest.read_toml(path) if has_manifest else {"kernel": text}
        for key in (*_OVERRIDES, *["name"] * (len(options.inputs) == 1)):
            if getattr(options, key) is not None:
                values[key] = getattr(options, key)
        tables = {
            "dtypes": {k: _words(v) for k, v in _pairs("--dtypes", options.dtypes).items()},
            "options": {k: _option(v) for k, v in _pairs("--option", options.option).items()},
        }
        for key, table in tables.items():
            if table and isinstance(values.setdefault(key, {}), dict):
                values[key] |= table
        if "steps" in values or "plans" in values:
            return Pipeline(values, path.parent)
        return Project(manifest.parse(values, path.parent if has_manifest else Path()))


def _tuned(project: Project, options: argparse.Namespace) -> dict[Target, Config]:
    tuned: dict[Target, Config] = {}
    for path in options.tuning:
        with within(path):
            tuned |= tuning.winners(project, tuning.read_record(path))
    if options.tune:
        if project.manifest.tuning is None:
            raise Error("--tune needs a manifest with a [tune] table")
        with closing(GpuBench(project.manifest.tuning)) as bench:
            record = tuning.tune(project, bench, _say)
        name = f"{project.manifest.name}.sm_{record['architecture']}.tuning.json"
        building.write(options.out, {name: (json.dumps(record, indent=1) + "\n").encode()})
        _say(f"Recorded the winners in {options.out / name}")
        tuned |= tuning.winners(project, record)
    return tuned


def _compile(project: Project | Pipeline, options: argparse.Namespace) -> dict[str, bytes]:
    if isinstance(project, Pipeline):
        if options.tune or options.tuning:
            raise Error("tuning is for a manifest of one kernel, and this one has steps")
        steps = building.for_targets(project.build_for, project.architectures, _say)
        files, data = project.files(steps), project.bundle(steps)
    else:
        tuned = _tuned(project, options)
        named = project.architectures
        if tuned:
            named = [*{*(named or gpus.DEFAULT_ARCHITECTURES), *(t.architecture for t in tuned)}]
        project.plan(named or gpus.DEFAULT_ARCHITECTURES, tuned)  # It refuses too many kernels.
        built = building.for_targets(lambda arch: project.build_for(arch, tuned), named, _say)
        files, data = project.files(built), project.bundle(built)
    cubins = [image for image in bundle.unpack(data)[0]["images"] if not image["ptx"]]
    entries = ", ".join(dict.fromkeys(image["entry"] for image in cubins))
    targets = ", ".join(f"sm_{a}" for a in sorted({image["architecture"] for image in cubins}))
    _say(f"Compiled {entries} {len(cubins)} ways, for {targets}.")
    return files | {f"{project.name}.bundle": data}


def _write_depfile(path: Path, target: Path, projects: Sequence[Project | Pipeline]) -> None:
    """For CMake: the kernels' files, and whatever they imported from their own folders."""
    launches = [one for p in projects for one in (p.launches if isinstance(p, Pipeline) else [p])]
    places = [launch.manifest.kernel.place for launch in launches]
    folders = {place.absolute().parent for place in places if isinstance(place, Path)}
    files = [getattr(module, "__file__", None) or "" for module in list(sys.modules.values())]
    names = [str(target.absolute()), *(file for file in files if Path(file).parent in folders)]
    escaped = [re.sub(r"([ #])", r"\\\1", name).replace("$", "$$") for name in names]
    path.write_text(f"{escaped[0]}: {' '.join(escaped[1:])}\n")


def run(arguments: Sequence[str]) -> None:
    options = _parser().parse_args(arguments)
    building.check_folder(options.out)
    kinds = {kind for text in options.emit for kind in _words(text)}
    ready = [text for text in options.inputs if text.lower().endswith(".bundle")]
    if len(options.inputs) > 1 and not options.name:
        raise Error("a library of several inputs needs a --name")
    if ready and not kinds:
        raise Error("a bundle is compiled already; say what to link with --emit")
    bundles = [bundle.load(Path(text)) for text in ready]
    projects = [_project(text, options) for text in options.inputs if text not in ready]
    for key in () if projects else (*_OVERRIDES, "dtypes", "option", "tune", "tuning"):
        if getattr(options, key) != _parser().get_default(key):
            raise Error(f"a bundle is compiled already, so its {key} cannot change")
    linker = Linker(kinds, options.cpu)
    for project in projects:
        linker.check(project.interface)
    files: dict[str, bytes] = {}
    for project in projects:
        files |= _compile(project, options)
        bundles.append(files[f"{project.name}.bundle"])
    name = identifier("name", options.name or bundle.unpack(bundles[0])[0]["name"])
    libraries = linker.link(name, bundles)
    building.write(options.out, files | libraries)
    products = [*(f"{project.name}.bundle" for project in projects), *libraries]
    if options.depfile:
        _write_depfile(options.depfile, options.out / products[0], projects)
    for product in products:
        print(options.out / product)


def main(arguments: Sequence[str]) -> int:
    try:
        run(arguments)
    except (Error, OSError) as error:
        _say(f"warpsmith aot: {error}")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0

"""Links bundles and the launcher into shared libraries that need nothing beside them."""

import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from warpsmith._aot import bundle, c_api, compiler, tensorrt_rules
from warpsmith._aot.tables import Error, Json, identifier, unknown
from warpsmith._installation import prefix

KINDS = ("library", "tensorrt", "onnxruntime")
CPUS = ("x86_64", "aarch64")

_PRELUDE = """
#include <cstddef>
#include <span>

#define EXPORT extern "C" __attribute__((visibility("default")))
{embedded}
static std::span<const std::span<const std::byte>> bundles() {{
  static const std::span<const std::byte> all[] = {{{spans}}};
  return all;
}}
"""

_EMBEDDED = r"""
asm(".pushsection .rodata\n"
    "warpsmith_begin_{0}: .incbin \"{0}.bundle\"\n"
    "warpsmith_end_{0}:\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const std::byte warpsmith_begin_{0}[],
    warpsmith_end_{0}[];
"""

_TENSORRT = """
#include <warpsmith/deploy/detail/tensorrt.hpp>
namespace plugin = warpsmith::deploy::detail::tensorrt;

#ifdef SELF_REGISTERING
[[maybe_unused]] static const bool registered = plugin::register_creators(bundles());
#else
EXPORT void setLoggerFinder(nvinfer1::ILoggerFinder* finder) { plugin::logger_finder = finder; }
EXPORT nvinfer1::IPluginCreatorInterface* const* getCreators(std::int32_t& count) {
  return plugin::creators(bundles(), count);
}
#endif
"""

_ONNXRUNTIME = """
#include <warpsmith/deploy/detail/onnxruntime.hpp>

EXPORT OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  return warpsmith::deploy::detail::onnxruntime::register_ops(bundles(), options, base);
}
"""


@dataclass(frozen=True)
class _Library:
    file: str
    source: str
    exports: list[str]
    flags: list[str] = field(default_factory=list)


def header_flag(header: str, variable: str) -> str:
    """The flag for the folder that has `header`, under the variable or else in the usual places."""
    named = os.environ.get(variable)
    roots = [Path(named).absolute()] if named else [Path("/usr/local"), Path("/usr")]
    below = (
        "",
        "include",
        "include/*-linux-gnu",
        "include/onnxruntime",
        "include/onnxruntime/core/session",
    )
    for root in roots:
        for found in (path for folder in below for path in root.glob(str(Path(folder, header)))):
            # As -isystem, /usr/include itself would come before the C++ library's headers.
            return f"-I{found.parent}"
    where = f"{variable} is {named}, which has no {header}" if named else f"{header} was not found"
    raise Error(f"{where}; set {variable} to the folder that has include/{header}")


def cuda_header_flag(header: str = "cuda_runtime_api.h") -> str:
    for folder in compiler.cuda_folders():
        if (folder / "include" / header).is_file():
            return f"-I{folder / 'include'}"
    raise Error(f"CUDA's {header} is needed, but was not found; set CUDA_HOME")


def _toolchain(cpu: str | None) -> tuple[str, bool]:
    """The compiler, and whether it is for another CPU than this one."""
    if cpu is not None and cpu not in CPUS:
        raise unknown("cpu", cpu, CPUS)
    usual = "c++" if cpu in (None, platform.machine()) else f"{cpu}-linux-gnu-g++"
    program = shutil.which(wanted := os.environ.get("CXX") or usual)
    if program is None:
        raise Error(
            f"--emit needs a C++20 compiler, but {wanted} was not found; install it or set CXX"
        )
    machine = subprocess.run([program, "-dumpmachine"], capture_output=True, text=True).stdout
    actual = machine.partition("-")[0] or platform.machine()
    if cpu not in (None, actual):
        raise Error(
            f"the cpu is {cpu}, but {wanted} compiles for {actual}; set CXX to one that fits"
        )
    return program, actual != platform.machine()


class Linker:
    """Finds all that it needs as it is made, before any time goes into compiling."""

    def __init__(self, kinds: Collection[str], cpu: str | None = None) -> None:
        self._kinds = kinds
        for kind in set(kinds).difference(KINDS):
            raise unknown("kind for --emit", kind, KINDS)
        if not kinds:
            return
        self._include, self._launcher = prefix() / "include", prefix() / "lib/libwarpsmith_deploy.a"
        if not self._launcher.is_file():
            raise Error("--emit needs the launcher, but this warpsmith was built without CUDA")
        self._compiler, is_foreign = _toolchain(cpu)
        self._launcher_flags = [cuda_header_flag("cuda.h")] if is_foreign else None
        if "tensorrt" in kinds:
            self._tensorrt = [header_flag("NvInferRuntime.h", "TensorRT_ROOT"), cuda_header_flag()]
        if "onnxruntime" in kinds:
            self._onnxruntime = [header_flag("onnxruntime_c_api.h", "ONNXRUNTIME_ROOT")]

    def check(self, node: Json | None) -> None:
        if node is None and set(self._kinds) - {"library"}:
            raise Error("a plugin needs a manifest with inputs, outputs and a grid")
        if node is not None and "tensorrt" in self._kinds:
            tensorrt_rules.check(node)

    def _libraries(self, name: str, bundles: Sequence[Json]) -> list[_Library]:
        libraries = []
        if "library" in self._kinds:
            exports = [function.name for about in bundles for function in c_api.functions(about)]
            source = c_api.source(name, bundles)
            libraries.append(_Library(f"lib{name}.so", source, [*exports, f"{name}_last_error"]))
        if "tensorrt" in self._kinds:
            # loadLibrary fails for a library that has registered itself, so there are two.
            # Nothing deregisters the second, so it must stay in memory.
            entries = ["setLoggerFinder", "getCreators"]
            self_registering = [*self._tensorrt, "-DSELF_REGISTERING", "-Wl,-z,nodelete"]
            libraries += [
                _Library(f"lib{name}_tensorrt.so", _TENSORRT, entries, self._tensorrt),
                _Library(f"lib{name}_tensorrt_static.so", _TENSORRT, [], self_registering),
            ]
        if "onnxruntime" in self._kinds:
            # The ops are made once, and may outlive the session that first opened the library.
            flags = [*self._onnxruntime, "-Wl,-z,nodelete"]
            libraries.append(
                _Library(f"lib{name}_onnxruntime.so", _ONNXRUNTIME, ["RegisterCustomOps"], flags)
            )
        return libraries

    def _compile(self, folder: Path, made: str, arguments: Sequence[str]) -> Path:
        flags = ["-std=c++20", "-O1", "-w", "-fPIC", "-pthread", f"-I{self._include}"]
        command = [self._compiler, *flags, *arguments, "-o", made]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            raise Error(f"building {made} failed:\n{done.stderr[:4000]}")
        return folder / made

    def _launcher_in(self, folder: Path) -> Path:
        """The one that was built with warpsmith is for this machine's CPU alone."""
        if self._launcher_flags is None:
            return self._launcher
        sources = prefix() / "share/warpsmith/launcher"
        names = sorted({path.name for path in sources.glob("deploy/*.cpp")} - {"python_entry.cpp"})
        (folder / "launcher.cpp").write_text("".join(f'#include "deploy/{n}"\n' for n in names))
        return self._compile(
            folder, "launcher.o", [f"-I{sources}", *self._launcher_flags, "-c", "launcher.cpp"]
        )

    def _link(self, library: _Library, prelude: str, launcher: Path, folder: Path) -> bytes:
        exported = "global: " + "; ".join(library.exports) + ";" if library.exports else ""
        (folder / f"{library.file}.cpp").write_text(prelude + library.source)
        (folder / f"{library.file}.map").write_text(f"{{ {exported} local: *; }};")
        arguments = [
            *("-shared", "-s", *library.flags, f"{library.file}.cpp", str(launcher), "-ldl"),
            f"-Wl,--version-script={library.file}.map,--no-undefined,--gc-sections",
            f"-Wl,-soname,{library.file}",
        ]
        return self._compile(folder, library.file, arguments).read_bytes()

    def link(self, name: str, bundles: Sequence[bytes]) -> dict[str, bytes]:
        """Each library holds all of the bundles."""
        if not self._kinds:
            return {}
        abouts = [bundle.unpack(data)[0] for data in bundles]
        for about in abouts:
            identifier("a bundle's name", about["name"])
            self.check(about["node"])
        for names in (
            [a["name"] for a in abouts],
            [a["node"]["name"] for a in abouts if a["node"]],
        ):
            for twice in (one for one in names if names.count(one) > 1):
                raise Error(f"two of the bundles or their nodes are named {twice}")
        headers = {}
        if "library" in self._kinds:
            headers[f"{name}.h"] = c_api.header(name, abouts, self._include).encode()
        prelude = _PRELUDE.format(
            embedded="".join(map(_EMBEDDED.format, range(len(bundles)))),
            spans=", ".join(
                f"{{warpsmith_begin_{i}, warpsmith_end_{i}}}" for i in range(len(bundles))
            ),
        )
        libraries = self._libraries(name, abouts)
        with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
            folder = Path(scratch)
            for file, data in (headers | {f"{i}.bundle": b for i, b in enumerate(bundles)}).items():
                (folder / file).write_bytes(data)
            launcher = self._launcher_in(folder)
            linked = pool.map(lambda one: self._link(one, prelude, launcher, folder), libraries)
            return headers | {one.file: data for one, data in zip(libraries, linked, strict=True)}

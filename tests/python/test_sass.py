"""What ptxas made of the Hopper kernels' wgmmas, which no result need show."""

import re
import subprocess
from pathlib import Path

import pytest

from running import BUILD

OBJECTS = sorted(BUILD.glob("src/ops/**/sm90_*.o"))
TARGET = r"(\S+) (?:U?P\w+, )?R(\d+)"
NO_TARGET = r"ST|BAR|SYNCS|RED\b|\w+SETP|FCHK|R2UR|BRA"


def overwritten(instructions):
    """Those that write a register which an unfinished wgmma has as its first operand."""
    batches = [set()]
    for text in instructions:
        if text.startswith("HGMMA"):
            if held := re.match(r"\S+ R\d+, R(\d+),", text):
                batches[-1] |= set(range(int(held[1]), int(held[1]) + 4))
            if "gsb0" in text:
                batches.append(set())
        elif wait := re.match(r"WARPGROUP.DEPBAR.LE gsb0, (\w+)", text):
            batches = batches[-1 - int(wait[1], 16) :]
        elif (target := re.match(TARGET, text)) and not re.match(NO_TARGET, text):
            name, first = target[1], int(target[2])
            wide = re.search(r"\.128|M88\.4", name), re.search(r"\.64|M88\.2|WIDE|CS2R", name)
            written = range(first, first + (4 if wide[0] else 2 if wide[1] else 1))
            if any(batch.intersection(written) for batch in batches):
                yield text


def test_a_write_counts_until_its_batch_is_waited_for():
    start = [f"HGMMA.64x64x16.F32 R24, R{a}, gdesc[UR8], R24, gsb0" for a in (4, 8)]
    writes = ["WARPGROUP.DEPBAR.LE gsb0, 0x1", "MOV R5, RZ", "LDS.64 R7, [R0]"]
    after = ["WARPGROUP.DEPBAR.LE gsb0, 0x0", "MOV R9, RZ"]
    assert list(overwritten(start + writes + after)) == ["LDS.64 R7, [R0]"]


@pytest.mark.parametrize("path", OBJECTS, ids=lambda path: path.name)
def test_wgmmas_overlap_and_keep_their_operands(path):
    tools = pytest.importorskip("triton").knobs.nvidia
    environment = {"NVDISASM_PATH": str(Path(tools.nvdisasm.path).parent)}
    listing = subprocess.check_output(
        [tools.cuobjdump.path, "-sass", path], text=True, env=environment
    )
    kernels = [it for it in listing.split("Function : ")[1:] if "HGMMA" in it]
    assert kernels
    for kernel in kernels:
        instructions = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\d\s+)?(.*?) ?;", kernel)
        assert any("gsb0" not in it for it in instructions if it.startswith("HGMMA")), kernel[:200]
        assert not list(overwritten(instructions)), kernel[:200]

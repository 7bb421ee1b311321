"""Checks the CUDA library's machine code, for each kind of GPU, with NVIDIA's disassembler.

Every screen must use the integer tensor cores, and no kernel may touch local memory, which is
where spilled registers go.
"""

import re
import subprocess
import sys
from importlib.metadata import files

ARCHITECTURES = "sm_75", "sm_80", "sm_90", "sm_100", "sm_120"
SCREENS = 8  # two similarities, one or two planes, and few or many queries

(program,) = (f.locate() for f in files("nvidia-cuda-cuobjdump") or [] if f.name == "cuobjdump")
for architecture in ARCHITECTURES:
    command = program, "--dump-sass", "--gpu-architecture", architecture, sys.argv[1]
    path = {"NVDISASM_PATH": str(program.parent)}
    code = subprocess.run(command, env=path, check=True, capture_output=True, text=True).stdout
    kernels = dict(kernel.split("\n", 1) for kernel in code.split("Function : ")[1:])
    screens = [body for name, body in kernels.items() if "screen" in name and "IMMA" in body]
    assert len(screens) == SCREENS, f"{len(screens)} screens use {architecture}'s tensor cores"
    spilling = [name for name, body in kernels.items() if re.search(r"\b(LDL|STL)\b", body)]
    assert not spilling, f"on {architecture}, these use local memory: {spilling}"
    print(f"{architecture}: {len(kernels)} kernels, {len(screens)} on tensor cores, no spills")

"""Declares the C++ extension. Everything else is in setup.cfg."""

import os
from glob import glob

from pybind11.setup_helpers import ParallelCompile, Pybind11Extension
from setuptools import setup

CORE = "diplo_gen/engine/core"

# A seed must give the same game on every processor, so multiplies and adds are never fused.
flags = ["-O3", "-ffp-contract=off", "-Wall", "-Wextra"]
link_flags = []
if os.environ.get("DIPLO_GEN_SANITIZE"):
    link_flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    flags += [*link_flags, "-O0", "-g1", "-fno-wrapv", "-D_GLIBCXX_ASSERTIONS"]

ParallelCompile().install()
setup(
    ext_modules=[
        Pybind11Extension(
            "diplo_gen.engine._core",
            sorted(glob(f"{CORE}/*/*.cc")),
            depends=sorted(glob(f"{CORE}/*/*.h")),
            include_dirs=[CORE],
            cxx_std=17,
            extra_compile_args=flags,
            extra_link_args=link_flags,
        )
    ]
)

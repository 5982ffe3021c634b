"""Declares the C++ extensions. Everything else is in setup.cfg."""

import copy
import os
from glob import glob
from pathlib import Path

from pybind11.setup_helpers import ParallelCompile, Pybind11Extension, build_ext
from setuptools import setup

CORE = "diplo_gen/engine/core"
KERNEL = "diplo_gen/models/kernel/core"
# Not the build's own temporary folder: with a name that changes, ccache would never find a unit.
UNITS = Path("build/units")

# A seed must give the same game on every processor, so multiplies and adds are never fused.
flags = ["-O3", "-ffp-contract=off", "-Wall", "-Wextra"]
link_flags = []
if os.environ.get("DIPLO_GEN_SANITIZE"):
    link_flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    flags += [*link_flags, "-O0", "-g1", "-fno-wrapv", "-D_GLIBCXX_ASSERTIONS"]


class BuildByFolder(build_ext):
    """Compiles each folder of the engine as one unit, which reads pybind11's headers only once."""

    def build_extension(self, extension: Pybind11Extension) -> None:
        if CORE not in extension.include_dirs:  # The kernel has a unit for each instruction set.
            return super().build_extension(extension)
        UNITS.mkdir(parents=True, exist_ok=True)
        includes: dict[Path, str] = {}
        for source in map(Path, extension.sources):
            unit = UNITS / f"{source.parent.name}.cc"
            includes[unit] = includes.get(unit, "") + f'#include "{source.relative_to(CORE)}"\n'
        for unit, text in includes.items():
            unit.write_text(text)
        by_folder = copy.copy(extension)
        by_folder.sources = list(map(str, includes))
        return super().build_extension(by_folder)


def extension(name: str, folder: str) -> Pybind11Extension:
    return Pybind11Extension(
        name,
        sorted(glob(f"{folder}/**/*.cc", recursive=True)),
        depends=sorted(glob(f"{folder}/**/*.h", recursive=True)),
        include_dirs=[folder],
        cxx_std=17,
        extra_compile_args=flags,
        extra_link_args=link_flags,
    )


ParallelCompile().install()
setup(
    cmdclass={"build_ext": BuildByFolder},
    ext_modules=[
        extension("diplo_gen.engine._core", CORE),
        extension("diplo_gen.models.kernel._kernel", KERNEL),
    ],
)

"""Builds the C kernels. FLOWMR_SANITIZE=1 adds AddressSanitizer and UBSan."""

import os
from concurrent.futures import ThreadPoolExecutor
from glob import glob

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

KERNELS = "flowmr/kernels/c"
# Fusing a multiply with an add would round differently from Python. Arm's `char` is unsigned.
SAME_EVERYWHERE = ["-ffp-contract=off", "-fsigned-char"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1", "-g"]
checks = SANITIZERS if os.environ.get("FLOWMR_SANITIZE") else []

# These two are top-level folders, and an archive of the sources may lack the links to them.
MAPPED = [f"flowmr.{name}" for name in find_packages(include=["channels*", "operators*"])]


class ParallelBuild(build_ext):
    """setuptools compiles one extension's files in turn, even with `--parallel`."""

    def build_extension(self, extension):
        compile_files = self.compiler.compile

        def compile_in_parallel(sources, **settings):
            with ThreadPoolExecutor(self.parallel or os.cpu_count()) as threads:
                objects = threads.map(lambda source: compile_files([source], **settings), sources)
                return [name for (name,) in objects]

        self.compiler.compile = compile_in_parallel
        super().build_extension(extension)


setup(
    cmdclass={"build_ext": ParallelBuild},
    packages=sorted({*find_packages(include=["flowmr", "flowmr.*"]), *MAPPED}),
    ext_modules=[
        Extension(
            "flowmr.kernels._native",
            sources=sorted(glob(f"{KERNELS}/**/*.c", recursive=True)),
            depends=sorted(glob(f"{KERNELS}/**/*.h", recursive=True)),
            include_dirs=[KERNELS],
            extra_compile_args=["-O3", "-g0", "-fvisibility=hidden", *SAME_EVERYWHERE, *checks],
            extra_link_args=checks,
        )
    ],
)

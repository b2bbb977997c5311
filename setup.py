"""Builds the C kernels. FLOWMR_SANITIZE=1 adds AddressSanitizer and UBSan."""

import os
from glob import glob

from setuptools import Extension, find_packages, setup

KERNELS = "flowmr/kernels/c"
# Fusing a multiply with an add would round differently from Python. Arm's `char` is unsigned.
SAME_EVERYWHERE = ["-ffp-contract=off", "-fsigned-char"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1", "-g"]
checks = SANITIZERS if os.environ.get("FLOWMR_SANITIZE") else []

# These two are top-level folders, and an archive of the sources may lack the links to them.
MAPPED = [f"flowmr.{name}" for name in find_packages(include=["channels*", "operators*"])]

setup(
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

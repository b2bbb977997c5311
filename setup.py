"""Builds the C kernels. FLOWMR_SANITIZE=1 adds AddressSanitizer and UBSan."""

import os
from glob import glob

from setuptools import Extension, setup

SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1", "-g"]
checks = SANITIZERS if os.environ.get("FLOWMR_SANITIZE") else []

setup(
    ext_modules=[
        Extension(
            "flowmr.kernels._native",
            sources=sorted(glob("flowmr/kernels/c/*.c")),
            depends=sorted(glob("flowmr/kernels/c/*.h")),
            # Fusing a multiply with an add would round differently from Python.
            extra_compile_args=["-O3", "-g0", "-ffp-contract=off", "-fvisibility=hidden", *checks],
            extra_link_args=checks,
        )
    ]
)

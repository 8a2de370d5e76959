"""Installs dmp-jax."""

import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent

setup(
    name="dmp-jax",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "dmp_jax/__init__.py").read_text())[0],
    description="Label-free video tracking with Dynamic Memory Prediction, in JAX",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.11",
    packages=find_packages(include=["dmp_jax*", "pathtracker_jax*"]),
    package_data={
        "dmp_jax": ["py.typed", "weights/*", "studio/page/*"],
        "pathtracker_jax": ["py.typed", "weights/*", "experiments/*.csv"],
    },
    entry_points={
        "console_scripts": [
            "dmp = dmp_jax.cli.main:main",
            "pathtracker = pathtracker_jax.cli.main:main",
        ]
    },
    install_requires=[
        "absl-py>=2.1",
        "av>=15,<20",  # Its major releases change the interface.
        "fastapi>=0.115",
        "filelock",
        "flax>=0.12",
        "fsspec",
        # It brings array-record, which datasets need. Neither is built for Intel Macs.
        "grain>=0.2.19; sys_platform != 'darwin' or platform_machine != 'x86_64'",
        "huggingface-hub>=1.1",
        "importlib_resources",  # TFDS imports it without declaring it.
        "jax>=0.10.2",
        "jaxtyping",
        "matplotlib",
        "numpy>=2",
        "opencv-python-headless>=4.11",
        "optax>=0.2.9",
        "orbax-checkpoint>=0.12",
        "pillow>=10",
        "pycocotools>=2.0.8",
        "pyyaml",
        "pydantic>=2.9",
        "safetensors",
        "scikit-learn",
        "scipy",
        "tensorboard",
        "tensorflow-datasets>=4.9.9",
        "tqdm",
        "uvicorn>=0.30",
    ],
    extras_require={
        "cuda": ["jax[cuda12]", "gcsfs"],
        "tpu": ["jax[tpu]", "gcsfs"],
        "tfds": [
            "apache-beam",
            "mlcroissant",
            "tensorflow-cpu; platform_machine == 'x86_64'",
            "tensorflow; platform_machine != 'x86_64'",
        ],
        "dev": [
            "httpx2",
            "motmetrics",
            "mypy",
            "pandas",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "supervision",
            "types-PyYAML",
        ],
    },
)

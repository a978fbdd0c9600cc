"""Where arrays live. NumPy's functions dispatch on CuPy arrays, so only creation and transfer are named here."""

from types import ModuleType
from typing import Any

import numpy as np

from polytomy.errors import PolytomyError, require

Array = Any  # a NumPy or CuPy array


def namespace(device: str) -> ModuleType:
    if device == "cpu":
        return np
    if device != "cuda":
        raise PolytomyError(f"device={device!r} is unknown. Use 'cpu' or 'cuda'.")
    cupy = require("cupy", "gpu", "device='cuda'")
    try:
        found = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError:
        found = 0
    if not found:
        raise PolytomyError("device='cuda' found no NVIDIA GPU with a working driver. Use device='cpu'.")
    return cupy


def to_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()

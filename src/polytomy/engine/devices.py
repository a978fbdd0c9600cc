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


def check_working(device: str) -> None:
    """CuPy finds the card with the driver alone, and loads NVRTC and cuBLAS only when it first computes."""
    xp = namespace(device)
    if xp is np:
        return
    try:
        square = np.exp(xp.zeros((2, 2)))
        to_host(square @ square)
    except Exception as error:  # of many kinds, as each library fails in its own way
        cause = str(error).strip().partition("\n")[0]
        raise PolytomyError(
            f"device='cuda' found a GPU, but CuPy cannot compute on it ({cause}). If CUDA's libraries are missing, "
            "install them with: pip install \"cupy-cuda13x[ctk]\". Or use device='cpu'."
        ) from error


def to_host(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()

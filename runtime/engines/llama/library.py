"""This module starts llama.cpp, keeps its error log, and runs its quantiser."""

import ctypes
import os
import re
import sys
from collections import deque
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec, module_from_spec
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from agentx.artifacts.arrays import Array
from agentx.artifacts.errors import InputError
from agentx.runtime.engines.machine import refuse_fork

_PACKAGE = "llama_cpp"


def _import_bindings() -> ModuleType:
    """Imports the low-level module without the package's own code, whose chat formats take longer than a model does."""
    if _PACKAGE in sys.modules or not (spec := find_spec(_PACKAGE)):
        return import_module(f"{_PACKAGE}.llama_cpp")
    sys.modules[_PACKAGE] = module_from_spec(spec)
    try:
        return import_module(f"{_PACKAGE}.llama_cpp")
    finally:
        del sys.modules[_PACKAGE]  # so that a program's own import gets the whole package


try:
    llama: Any = _import_bindings()  # whose annotations do not describe the pointers that they take
except (OSError, RuntimeError) as error:
    raise InputError(f"llama.cpp does not load: {error}. Install llama-cpp-python again on this machine") from None

VERSION = version("llama-cpp-python")
_LOG_ERROR = 4
_PAUSE_SOFT = 1
_PROCESS = os.getpid()
_errors: deque[str] = deque(maxlen=3)


def _log(level: int, text: bytes, _: object) -> None:
    if level == _LOG_ERROR:
        _errors.append(text.decode(errors="replace").strip())


def dismiss_team() -> None:
    """Ends the OpenMP threads that the calling thread has started, if llama.cpp was built with any.

    Each calling thread gets a team of its own. With more threads than cores in all, idle ones included, libgomp sleeps
    at every barrier in place of spinning, and a step takes half as long again.
    """
    if pause := getattr(llama._lib, "omp_pause_resource_all", None):
        pause(_PAUSE_SOFT)


def _leave_out_amx() -> None:
    """Takes Intel's AMX kernels off llama.cpp's list, so that it uses its AVX-512 ones.

    GCC 12 miscompiles their set-up, and the first batch then crashes the process (ggml-org/llama.cpp#20824).
    Only server processors have AMX, and llama.cpp has no switch for it once compiled.
    """
    if b"AMX_INT8 = 1" not in llama.llama_print_system_info():
        return
    pointer = ctypes.c_void_p
    text = ctypes.c_char_p

    def call(name: str, result: Any, *arguments: Any) -> Any:
        return ctypes.CFUNCTYPE(result, *map(type, arguments))((name, llama._lib))(*arguments)

    device = pointer(call("ggml_backend_dev_by_name", pointer, text(b"CPU")))
    registry = pointer(call("ggml_backend_dev_backend_reg", pointer, device))
    address = call("ggml_backend_reg_get_proc_address", pointer, registry, text(b"ggml_backend_dev_get_extra_bufts"))
    kinds = ctypes.CFUNCTYPE(ctypes.POINTER(pointer), pointer)(address)(device)  # a static list that ends with null
    kept = [kind for kind in takewhile(bool, kinds) if call("ggml_backend_buft_name", text, pointer(kind)) != b"AMX"]
    for index, kind in enumerate([*kept, None]):
        kinds[index] = kind


_callback = llama.llama_log_callback(_log)
llama.llama_log_set(_callback, None)
llama.llama_backend_init()
_leave_out_amx()
_HAS_GPU = bool(llama.llama_supports_gpu_offload())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=dismiss_team)  # or the child would wait for threads that it does not have


def check_process() -> None:
    if _HAS_GPU:
        refuse_fork(_PROCESS, "llama.cpp on a GPU")


def as_half(array: Array) -> Array:
    """Converts to float16. ggml uses the processor's own conversion, which takes a fraction of numpy's time."""
    convert = getattr(llama._lib, "ggml_cpu_fp32_to_fp16", None)
    if array.dtype != np.float32 or convert is None:
        return array.astype(np.float16, copy=False)
    source = np.ascontiguousarray(array)
    target = np.empty(array.shape, np.float16)
    convert(ctypes.c_void_p(source.ctypes.data), ctypes.c_void_p(target.ctypes.data), ctypes.c_int64(source.size))
    return target


def metadata(model: Any, key: str) -> str:
    """Returns a short value of a model's metadata, or nothing if it has no such key."""
    value = ctypes.create_string_buffer(128)
    llama.llama_model_meta_val_str(model, key.encode(), value, len(value))
    return value.value.decode(errors="replace")


def features() -> list[str]:
    return re.findall(r"(\w+) = 1\b", llama.llama_print_system_info().decode(errors="replace"))


def gpu() -> str | None:
    """Names the back ends besides the CPU's, if one of them has found a device."""
    named = re.findall(r"(\w+) : ", llama.llama_print_system_info().decode(errors="replace"))
    return ", ".join(name for name in named if name != "CPU") or "GPU" if llama.llama_supports_gpu_offload() else None


def last_error() -> str:
    """Returns the first of llama.cpp's latest errors, and forgets them."""
    message = _errors[0] if _errors else "llama.cpp gave no reason"
    _errors.clear()
    return message


def quantise(source: Path, target: Path, quant: str, threads: int) -> None:
    """Writes the GGUF file `source` again with weights of the type `quant`, such as q4_0."""
    params = llama.llama_model_quantize_default_params()
    params.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{quant.upper()}")
    params.nthread = threads
    params.allow_requantize = True
    if llama.llama_model_quantize(bytes(source), bytes(target), ctypes.byref(params)):
        raise InputError(f"cannot write {target} as {quant}: {last_error()}")

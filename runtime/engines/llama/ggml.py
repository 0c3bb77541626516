"""These are the functions of ggml that llama-cpp-python does not bind. They come with its library."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_void_p,
)
from typing import Any

from agentx.runtime.engines.llama.library import llama

F32, F16, I32 = 0, 1, 26  # of `enum ggml_type`


class InitParams(Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class FileParams(Structure):
    _fields_ = (("no_alloc", c_bool), ("ctx", c_void_p))


class ComputePlan(Structure):
    _fields_ = (
        ("work_size", c_size_t),
        ("work_data", c_void_p),
        ("n_threads", c_int),
        ("threadpool", c_void_p),
        ("abort_callback", c_void_p),
        ("abort_callback_data", c_void_p),
        ("use_ref", c_bool),
    )


def _bound(name: str, result: Any, *arguments: Any) -> Any:
    return CFUNCTYPE(result, *arguments)((name, llama._lib))


init = _bound("ggml_init", c_void_p, InitParams)
free = _bound("ggml_free", None, c_void_p)
row_size = _bound("ggml_row_size", c_size_t, c_int, c_int64)
new_tensor = _bound("ggml_new_tensor_2d", c_void_p, c_void_p, c_int, c_int64, c_int64)
tensor_named = _bound("ggml_get_tensor", c_void_p, c_void_p, c_char_p)
set_name = _bound("ggml_set_name", c_void_p, c_void_p, c_char_p)
data_of = _bound("ggml_get_data", c_void_p, c_void_p)
get_rows = _bound("ggml_get_rows", c_void_p, c_void_p, c_void_p, c_void_p)
mul_mat = _bound("ggml_mul_mat", c_void_p, c_void_p, c_void_p, c_void_p)
new_graph = _bound("ggml_new_graph_custom", c_void_p, c_void_p, c_size_t, c_bool)
expand_graph = _bound("ggml_build_forward_expand", None, c_void_p, c_void_p)
plan_graph = _bound("ggml_graph_plan", ComputePlan, c_void_p, c_int, c_void_p)
compute_graph = _bound("ggml_graph_compute", c_int, c_void_p, POINTER(ComputePlan))

read_header = _bound("gguf_init_from_file", c_void_p, c_char_p, FileParams)
empty_header = _bound("gguf_init_empty", c_void_p)
free_header = _bound("gguf_free", None, c_void_p)
header_size = _bound("gguf_get_meta_size", c_size_t, c_void_p)
write_header = _bound("gguf_get_meta_data", None, c_void_p, c_void_p)
data_offset = _bound("gguf_get_data_offset", c_size_t, c_void_p)
copy_keys = _bound("gguf_set_kv", None, c_void_p, c_void_p)
key_count = _bound("gguf_get_n_kv", c_int64, c_void_p)
key_name = _bound("gguf_get_key", c_char_p, c_void_p, c_int64)
remove_key = _bound("gguf_remove_key", c_int64, c_void_p, c_char_p)
set_text = _bound("gguf_set_val_str", None, c_void_p, c_char_p, c_char_p)
set_count = _bound("gguf_set_val_u32", None, c_void_p, c_char_p, c_uint32)
add_tensor = _bound("gguf_add_tensor", None, c_void_p, c_void_p)
tensor_count = _bound("gguf_get_n_tensors", c_int64, c_void_p)
tensor_name = _bound("gguf_get_tensor_name", c_char_p, c_void_p, c_int64)
tensor_shape = _bound("gguf_get_tensor_ne", POINTER(c_int64), c_void_p, c_int64)
tensor_type = _bound("gguf_get_tensor_type", c_int, c_void_p, c_int64)
tensor_offset = _bound("gguf_get_tensor_offset", c_size_t, c_void_p, c_int64)
tensor_size = _bound("gguf_get_tensor_size", c_size_t, c_void_p, c_int64)

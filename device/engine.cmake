# This shortens the compilation of llama-cpp-python. Name it in CMAKE_ARGS: -DCMAKE_PROJECT_INCLUDE=/path/to/engine.cmake
if(PROJECT_NAME STREQUAL "llama.cpp")
    # llama-cpp-python forces this library of llama.cpp's programs on in the cache, and never loads it.
    set(LLAMA_BUILD_COMMON OFF)
    # The library llama only describes the work. ggml, which has all the kernels, keeps its full optimisation.
    cmake_language(DEFER CALL target_compile_options llama PRIVATE -O1)
endif()
# llama.cpp joins its architectures into unity builds of 16 by itself. Larger ones do not compile.

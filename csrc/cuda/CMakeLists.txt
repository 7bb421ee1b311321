# Builds the kernels where nvcc can. Unless ROMO_CUDA is ON, failing that is no error.
macro(give_up reason)
  if(NOT ROMO_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "ROMO_CUDA is ${ROMO_CUDA}, but ${reason}")
  endif()
  message(STATUS "Building without CUDA kernels: ${reason}")
  return()
endmacro()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Machine code for the GPUs that torch serves, and PTX for others. That for 80 runs on 8x.
  set(architectures 75-real 80-real 90-real 100 120)
endif()

include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  give_up("no nvcc was found that works with this C++ compiler")
endif()
enable_language(CUDA)
if(architectures)  # only now, since an old nvcc would not be enabled with them
  set(CMAKE_CUDA_ARCHITECTURES ${architectures})
endif()
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

include(CheckSourceCompiles)
set(CMAKE_REQUIRED_INCLUDES ${PROJECT_SOURCE_DIR}/csrc)
check_source_compiles(CUDA [[
  #include "cuda/best_k.cuh"
  __global__ void kernel() {}
  int main() { return romo::cuda::launch(kernel, {1, 32, 0}, nullptr) != nullptr; }
]] ROMO_NVCC_BUILDS_A_KERNEL)
if(NOT ROMO_NVCC_BUILDS_A_KERNEL)
  give_up("nvcc ${CMAKE_CUDA_COMPILER_VERSION} cannot build them; use CUDA 13 or later")
endif()

# A library of its own, with CUDA's runtime linked in. Only a call on CUDA tensors loads it.
add_library(romo_cuda MODULE device.cu ridge.cu search.cu)
target_link_options(romo_cuda PRIVATE LINKER:--exclude-libs,ALL)  # torch has its own runtime
install(TARGETS romo_cuda DESTINATION romo_fast)

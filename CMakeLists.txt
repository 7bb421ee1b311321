cmake_minimum_required(VERSION 3.24)
project(romo_fast LANGUAGES CXX)

set(ROMO_CUDA AUTO CACHE STRING "Build the CUDA kernels: ON, OFF, or AUTO where nvcc works")
option(ROMO_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)  # nothing may be inlined across instruction sets
include_directories(csrc)
if(ROMO_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitizers};-O1;-g1>")
  add_link_options(${sanitizers})
endif()

add_subdirectory(csrc/cpu)
if(ROMO_CUDA)
  add_subdirectory(csrc/cuda)
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_core csrc/bindings.cpp)
target_link_libraries(_core PRIVATE romo_cpu)
install(TARGETS _core DESTINATION romo_fast)

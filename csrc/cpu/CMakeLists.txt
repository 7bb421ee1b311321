add_library(romo_cpu STATIC dispatch.cpp parallel.cpp)

# One build of kernels.cpp. -fopenmp-simd only honours loop hints: it links no OpenMP.
function(add_kernels target vector_bytes)
  add_library(${target} OBJECT kernels.cpp)
  target_compile_definitions(${target} PRIVATE
    ROMO_TARGET=${target} ROMO_VECTOR_BYTES=${vector_bytes} ${ARGN})
  target_compile_options(${target} PRIVATE
    -Wno-psabi -Wno-ignored-attributes -fopenmp-simd -ffp-contract=fast -fno-math-errno
    -fno-trapping-math)
  target_sources(romo_cpu PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

set(ROMO_PLAIN_VECTOR_BYTES "" CACHE STRING
  "For testing: build the portable kernels without intrinsics, on vectors of this many bytes")

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  set(avx2 "avx2,fma,bmi")
  set(avx512 "${avx2},avx512f,avx512bw,avx512dq,avx512vl")
  add_kernels(avx2 32 ROMO_X86_BITS=256 ROMO_FEATURES="${avx2}")
  add_kernels(avx512 64 ROMO_X86_BITS=512 ROMO_FEATURES="${avx512}")
  add_kernels(avx512vnni 64 ROMO_X86_BITS=512 ROMO_VNNI ROMO_FEATURES="${avx512},avx512vnni")
  set(baseline ROMO_X86_BITS=128)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(baseline ROMO_NEON)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # On a Mac, the baseline has the dot product already.
    add_kernels(dotprod 16 ROMO_NEON ROMO_DOTPROD ROMO_FEATURES="arch=armv8.2-a+dotprod")
    target_compile_definitions(romo_cpu PRIVATE ROMO_HAS_DOTPROD)
  endif()
endif()
if(ROMO_PLAIN_VECTOR_BYTES)
  add_kernels(portable ${ROMO_PLAIN_VECTOR_BYTES})
else()
  add_kernels(portable 16 ${baseline})
endif()

#include "cpu/kernels.h"

#if ROMO_HAS_DOTPROD
#include <sys/auxv.h>
#endif

namespace romo::cpu {

extern const Kernels portable_kernels, avx2_kernels, avx512_kernels, avx512vnni_kernels,
    dotprod_kernels;

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> found;
#if defined(__x86_64__) && !defined(ROMO_PORTABLE_ONLY)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (avx512 && __builtin_cpu_supports("avx512vnni")) found.push_back(&avx512vnni_kernels);
  if (avx512) found.push_back(&avx512_kernels);
  if (avx2) found.push_back(&avx2_kernels);
#elif ROMO_HAS_DOTPROD
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) found.push_back(&dotprod_kernels);
#endif
  found.push_back(&portable_kernels);
  return found;
}

}  // namespace romo::cpu

#include "cpu/instruction_sets.h"

#include <atomic>
#include <stdexcept>

namespace fastfair {

#define FF_DECLARE(isa)         \
  namespace isa {               \
  extern const Backend backend; \
  }
FF_DECLARE(baseline)
FF_DECLARE(avx2)
FF_DECLARE(avx512)

namespace {

struct InstructionSet {
  std::string name;
  const Backend* backend;
};

std::vector<InstructionSet> detect() {
  std::vector<InstructionSet> sets = {{"baseline", &baseline::backend}};
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  sets.push_back({"avx2", &avx2::backend});
#ifndef FF_LOWER_AVX512  // a test build, whose 64-byte vectors are compiled to AVX2
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512vl") ||
      !__builtin_cpu_supports("avx512dq") || !__builtin_cpu_supports("avx512bw")) {
    return sets;
  }
#endif
  sets.push_back({"avx512", &avx512::backend});
#endif
  return sets;
}

const std::vector<InstructionSet> available = detect();
std::atomic<const InstructionSet*> current{&available.back()};

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : available) names.push_back(set.name);
  return names;
}

std::string instruction_set() { return current.load()->name; }

void set_instruction_set(const std::string& name) {
  std::string names;
  for (const InstructionSet& set : available) {
    if (set.name == name) return current.store(&set);
    names += (names.empty() ? "" : ", ") + set.name;
  }
  throw std::invalid_argument("instruction set '" + name + "' is not one that this processor runs: " + names);
}

const Backend& cpu_backend() { return *current.load()->backend; }

}  // namespace fastfair

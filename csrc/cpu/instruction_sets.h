#pragma once

#include <string>
#include <vector>

#include "common/backend.h"

namespace fastfair {

// Those that this processor runs, slowest first. The last is in use until another is chosen.
std::vector<std::string> instruction_sets();
std::string instruction_set();
void set_instruction_set(const std::string& name);
const Backend& cpu_backend();

}  // namespace fastfair

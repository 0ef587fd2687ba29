#include "sandbox-glue/workspace/git_layout.hpp"
#include "target.hpp"

void postern::fuzz(std::string_view input) {
  for (const std::size_t hash_size : {20U, 32U}) {
    for (const auto& entry : view::parse_git_index(input, hash_size)) {
      ensure(entry.path.find('\0') == std::string::npos, "a path has no NUL");
    }
  }
}

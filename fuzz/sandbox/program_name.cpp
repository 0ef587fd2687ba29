#include "sandbox-glue/programs/program_name.hpp"

#include "proxy/core/text.hpp"
#include "target.hpp"

namespace postern {

void fuzz(std::string_view input) {
  const std::string name = program_name(input);
  ensure(is_alnum_or("._+-@", name), "a name is one plain word");
  ensure(input.contains(name), "and comes from the command line");
  using namespace std::string_literals;
  for (const auto& start :
       {"curl\0"s, "curl "s, "python3\0-c\0"s, "node\0app.js\0"s, "sh\0-s\0"s}) {
    ensure(program_name(start + std::string(input)) == program_name(start), "no argument gets in");
  }
}

}  // namespace postern

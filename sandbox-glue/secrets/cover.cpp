#include "sandbox-glue/secrets/cover.hpp"

#include "sandbox-glue/workspace/secrets.hpp"

namespace postern::view {

bool may_hold_secrets(std::string_view name) {
  return may_be_secret(name);
}

}  // namespace postern::view

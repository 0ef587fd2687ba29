// The host's files that a sandbox sees with placeholders. If one were committed inside, a checkout
// outside would write the placeholders over the real values.
#pragma once

#include <bitset>
#include <map>

#include "sandbox-glue/changes/store.hpp"
#include "sandbox-glue/git/index.hpp"

namespace postern::view {

// In the HeldStore's directory. It only grows.
inline constexpr const char* covered_list_name = "covered";

class CoveredFiles {
 public:
  explicit CoveredFiles(std::string_view list = {});
  // As they are now.
  explicit CoveredFiles(const HeldStore& store);

  bool empty() const { return names_.empty(); }
  // By the last part of the path alone, so it is quick enough for each entry of an index.
  bool may_have(std::string_view path) const {
    return !path.empty() && last_bytes_[static_cast<unsigned char>(path.back())] &&
           names_.contains(path.substr(path.rfind('/') + 1));
  }
  // Whether that path of the checkout is one, and still holds secrets. It reads the file.
  bool has(const Path& checkout, std::string_view path) const;

 private:
  std::map<std::string, Path> kinds_;  // as `Covering` has them
  IndexPaths names_;
  std::bitset<256> last_bytes_;
};

// By place and by birth, the name that tells how to read a file.
std::map<std::string, Path> parse_covered_list(std::string_view list);
std::string birth_key(const Path& place);

// What the user is told of one that was staged.
std::string left_out_of_index(std::string_view path);

}  // namespace postern::view

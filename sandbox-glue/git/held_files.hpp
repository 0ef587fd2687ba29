// The files of a git directory that the sandbox changes only for itself, such as hooks. It sees the
// host's until it writes one, and then the copy in the HeldStore.
#pragma once

#include "sandbox-glue/git/masking.hpp"
#include "sandbox-glue/git/territory.hpp"

namespace postern::view {

class HeldFiles {
 public:
  explicit HeldFiles(const Territory& territory) : territory_(territory) {}

  // Where to read it.
  Answer<const Subtree*> source_of(std::string_view path) const;
  // Makes sure that the `inside` tree has whatever the sandbox sees there, or room for it.
  Answer<> take_over(std::string_view path) const;
  Answer<> remove(std::string_view path, bool is_directory) const;

 private:
  const Territory& territory_;
};

// All of `from`, wherever its offset is.
Answer<> copy_content(int from, int to, Masking masking = {});

}  // namespace postern::view

#pragma once

#include <cstdlib>
#include <filesystem>

#include "proxy/core/ensure.hpp"

namespace postern {

class ScratchDirectory {
 public:
  ScratchDirectory() {
    std::string name = std::filesystem::temp_directory_path() / "postern-fuzz-XXXXXX";
    ensure(::mkdtemp(name.data()) != nullptr, "there is room for a directory");
    path_ = name;
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace postern

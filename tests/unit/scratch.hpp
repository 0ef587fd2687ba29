#pragma once

#include <cstdlib>
#include <filesystem>

#include "catch.hpp"
#include "proxy/core/files.hpp"

namespace postern {

// A directory that lasts as long as a test.
class Scratch {
 public:
  Scratch() {
    std::string name = std::filesystem::temp_directory_path() / "postern-unit-XXXXXX";
    REQUIRE(::mkdtemp(name.data()) != nullptr);
    path_ = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(path_); }

  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }
  std::filesystem::path write(std::string_view name, std::string_view content) const {
    REQUIRE(replace_file(path_ / name, content));
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

template <class T>
std::string error_of(const Result<T>& result) {
  return result ? "no error" : result.error().message;
}

}  // namespace postern

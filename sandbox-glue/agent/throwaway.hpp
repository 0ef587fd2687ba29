// Where the home of a `--fresh` run lies if a set-up is copied into it, since bubblewrap can fill
// one in memory only file by file.
#pragma once

#include <memory>

#include "proxy/core/result.hpp"
#include "proxy/core/unique_fd.hpp"
#include "sandbox-glue/view/paths.hpp"

namespace postern::view {

// A directory that is deleted when this goes. One that a killed run left goes when the next is
// made.
class Throwaway {
 public:
  static Result<std::unique_ptr<Throwaway>> make(const Path& state_directory);
  Throwaway(Path path, UniqueFd lock) : path_(std::move(path)), lock_(std::move(lock)) {}
  Throwaway(const Throwaway&) = delete;
  Throwaway& operator=(const Throwaway&) = delete;
  ~Throwaway() { remove(); }

  const Path& path() const { return path_; }
  void remove() const;

 private:
  Path path_;
  UniqueFd lock_;
};

}  // namespace postern::view

// The files of Unix sockets on the host, for exits and for the control API.
#pragma once

#include <filesystem>

#include "app/exits/exit_plan.hpp"

namespace postern {

// A socket that a killed process left behind is replaced. Anything else there is not ours.
Result<UniqueFd> listen_replacing_dead_socket(const std::filesystem::path& path);

// Removes a socket's file when it goes, unless another has taken its place.
class SocketFileKeeper : public ExitKeeper {
 public:
  explicit SocketFileKeeper(std::filesystem::path path);
  SocketFileKeeper(std::filesystem::path path, UniqueFd file)
      : path_(std::move(path)), file_(std::move(file)) {}
  SocketFileKeeper(const SocketFileKeeper&) = delete;
  SocketFileKeeper& operator=(const SocketFileKeeper&) = delete;
  ~SocketFileKeeper() override;
  int descriptor() const override { return file_.get(); }

 private:
  std::filesystem::path path_;
  UniqueFd file_;  // or, once the socket has closed, a successor could get its inode number
};

}  // namespace postern

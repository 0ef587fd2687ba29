// The exits that listen on the host: a TCP address or a Unix socket.
#pragma once

#include <filesystem>

#include "app/exits/exit_plan.hpp"

namespace postern {

// Refuses what would be an open proxy.
Result<> check_tcp_exit(const ExitPlan& plan);
Task<Result<OpenedExit>> open_tcp_exit(ExitPlan plan, ExitOpening opening);

Result<> check_unix_exit(const ExitPlan& plan);
Task<Result<OpenedExit>> open_unix_exit(ExitPlan plan, ExitOpening opening);

// `HOST:PORT`, `localhost:PORT`, or a port on loopback.
Result<Endpoint> parse_listen_endpoint(std::string_view text);
// A socket that a killed process left behind is replaced. Anything else there is not ours.
Result<UniqueFd> listen_replacing_dead_socket(const std::filesystem::path& path);

// Removes a socket's file when it goes, unless another has taken its place.
class SocketFileKeeper : public ExitKeeper {
 public:
  explicit SocketFileKeeper(std::filesystem::path path);
  SocketFileKeeper(const SocketFileKeeper&) = delete;
  SocketFileKeeper& operator=(const SocketFileKeeper&) = delete;
  ~SocketFileKeeper() override;

 private:
  std::filesystem::path path_;
  UniqueFd file_;  // or, once the socket has closed, a successor could get its inode number
};

}  // namespace postern

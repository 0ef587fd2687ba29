// What the control API can do to the sandbox of a run.
#pragma once

#include "app/api/run_documents.hpp"
#include "app/config/ports.hpp"
#include "proxy/io/task.hpp"

namespace postern {

// `by` is for the log. A failure changes nothing.
class RunControl {
 public:
  using Change = Task<Result<api::RunChanged>>;

  virtual ~RunControl() = default;

  // Gives the socket at which the command waits for its streams.
  virtual Task<Result<std::filesystem::path>> exec(std::vector<std::string> command,
                                                   std::string term, std::string by) = 0;
  virtual Change mount(std::filesystem::path path, bool writable, std::string by) = 0;
  virtual Change publish(PublishedPort port, std::string by) = 0;
  // Without `on_host`, every port of the host that leads there.
  virtual Change unpublish(std::optional<std::uint16_t> on_host, std::uint16_t in_sandbox,
                           std::string by) = 0;
  virtual Change open_host_port(HostPort port, std::string by) = 0;
  virtual Change close_host_port(std::uint16_t port, std::string by) = 0;
  virtual Change reload(std::string by) = 0;
};

}  // namespace postern

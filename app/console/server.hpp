// Serves the console's page and its routes, one request on each connection.
#pragma once

#include "app/console/chain_check.hpp"
#include "app/console/live_routes.hpp"
#include "app/console/log_worker.hpp"
#include "proxy/io/sockets.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

struct ConsoleSources {
  AuditDirectories directories;
  AuditIndex index;
  ChainCheck::KeySource keys;
  std::optional<StateDirectory> state;  // none: the console only reads the log
};

class ConsoleServer {
 public:
  ConsoleServer(UniqueFd socket, ConsoleSources sources);

  const std::string& token() const { return token_; }
  bool is_verifying() const { return chain_.running(); }
  // Until it is cancelled.
  Task<> serve();

 private:
  Task<> serve_client(UniqueFd client);
  Task<> respond(Socket& socket, const RequestHead& head, const std::string& body);
  Task<ConsoleResult> get(const RequestHead& head);
  Task<ConsoleResult> post(const RequestHead& head, const std::string& body);
  json::value about() const;

  Listener listener_;
  std::string token_;
  AuditDirectories directories_;
  LogWorker log_;
  ChainCheck chain_;
  std::optional<LiveRoutes> live_;
  Jobs clients_;
};

}  // namespace postern

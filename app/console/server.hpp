// Serves the console's page and its routes, one request on each connection.
#pragma once

#include "app/console/chain_check.hpp"
#include "app/console/live_routes.hpp"
#include "app/console/log_routes.hpp"
#include "proxy/io/sockets.hpp"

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
  // Waits for a search that has begun.
  ~ConsoleServer();

  const std::string& token() const { return token_; }
  bool is_verifying() const { return chain_.running(); }
  // Until it is cancelled.
  Task<> serve();

 private:
  struct Call {
    UrlQuery query;
    std::string body;
  };
  struct Route;
  struct Log;

  Task<> serve_client(UniqueFd client);
  Task<std::optional<OwnReply>> respond(const Socket& socket, const RequestHead& head,
                                        std::string body);
  Task<OwnReply> follow(const RequestHead& head, std::string body);

  Task<OwnReply> about(const Call& call);
  Task<OwnReply> chain(const Call& call);
  Task<OwnReply> verify(const Call& call);
  template <auto route>
  Task<OwnReply> search(const Call& call);
  Task<OwnReply> live_sessions(const Call& /*call*/) { return live_->sessions(); }
  Task<OwnReply> live_session(const Call& call) { return live_->session(call.query.one("id")); }
  Task<OwnReply> answer(const Call& call) { return live_->answer(call.query.one("id"), call.body); }
  Task<OwnReply> questions(const Call& call);

  Listener listener_;
  std::string token_;
  AuditDirectories directories_;
  std::shared_ptr<Log> log_;
  ChainCheck chain_;
  std::optional<LiveRoutes> live_;
  Jobs searches_;
  Jobs clients_;
};

}  // namespace postern

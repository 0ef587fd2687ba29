// Postern's own HTTP(S) requests, to servers that the operator named. Unless told to, it checks no
// address: a sandbox's traffic goes through `Dialer`.
#pragma once

#include "proxy/net/dial/resolver.hpp"
#include "proxy/net/tls/context.hpp"
#include "proxy/wire/http/message.hpp"

namespace postern {

struct HttpUrl {
  bool tls;
  Destination destination;
  std::string target;  // path and query; never empty

  // An http or https URL with no user name, password or fragment. Errors don't quote it.
  static Result<HttpUrl> parse(std::string_view text);
  // As a Host field has it: without the port, if that is the scheme's own.
  std::string authority() const;
  std::string to_string() const;
  // Whether it names this machine, by a loopback address or as `localhost`.
  bool is_loopback() const;
  // The same URL with `path`, which starts with a slash, in place of any slashes at its end.
  HttpUrl below(std::string_view path) const;
};

struct HttpCall {
  std::string method;
  HttpUrl url;
  Fields fields;  // Host, User-Agent and the framing are added
  std::string body;
  std::size_t reply_limit = std::size_t{1} << 20U;
  std::chrono::milliseconds time_limit = std::chrono::seconds(10);  // from look-up to last byte
};

struct HttpReply {
  ResponseHead head;
  std::string body;
};

// Each call has a connection of its own, tunnelled through any parent proxy, and redirects are not
// followed. It belongs to one thread, costs nothing until the first call, and must outlive its
// calls.
class HttpClient {
 public:
  enum class Reach { anywhere, public_addresses };

  // `system_root_files` are as `read_system_roots` takes them.
  HttpClient(NetworkSettings network, std::vector<std::string> system_root_files,
             Reach reach = Reach::anywhere);

  // A reply of any status is a success. An error names the server, and quotes neither message.
  Task<Result<HttpReply>> send(HttpCall call);

 private:
  Task<Result<std::unique_ptr<Stream>>> reach(const HttpUrl& url);
  Task<Result<std::unique_ptr<Stream>>> connect(const HttpUrl& url);
  Task<Result<HttpReply>> exchange(const HttpCall& call);

  NetworkSettings network_;
  std::vector<std::string> system_root_files_;
  Reach reach_;
  std::optional<Resolver> resolver_;
  std::optional<ClientTls> tls_;
};

}  // namespace postern

// Requests to the API server. Each has a connection of its own, and reads the token and the roots
// again, since the kubelet replaces both.
#pragma once

#include <filesystem>

#include "proxy/net/http/http1_io.hpp"
#include "proxy/net/http/http_client.hpp"

namespace postern::kubernetes {

struct ApiAccess {
  HttpUrl server;
  std::filesystem::path token_file;
  std::filesystem::path ca_file;  // the only roots that are trusted for it
};

// A reply whose body is still to be read. Reading has no time limit of its own.
class ApiResponse {
 public:
  static constexpr std::size_t most_bytes = std::size_t{32} << 20U;  // of a body, or of a line

  ApiResponse(std::unique_ptr<Stream> stream, std::string_view method)
      : stream_(std::move(stream)), reader_(*stream_, method) {}

  int status() const { return status_; }
  // Nothing if it is too long.
  Task<Result<std::optional<std::string>>> read_whole();
  // Nothing at the end.
  Task<Result<std::optional<std::string>>> read_line();
  // Puts a status that was not wanted into words.
  Task<std::unexpected<Error>> read_complaint();

 private:
  friend class ApiClient;

  std::unique_ptr<Stream> stream_;
  Http1Reader<ResponseHead> reader_;
  int status_ = 0;
  std::string unread_;
};

class ApiClient {
 public:
  using Response = std::unique_ptr<ApiResponse>;

  // Of `network`, only `hosts` and `dns` count.
  ApiClient(ApiAccess access, const NetworkSettings& network)
      : access_(std::move(access)), resolver_(network) {}

  // Whether the two files can be read.
  Result<> check();
  // A reply of any status is a success. A body makes it a POST.
  Task<Result<Response>> request(std::string target, std::string json_body = {});

 private:
  Result<Secret> read_token() const;
  Result<std::shared_ptr<ClientTls>> current_tls();
  Task<Result<Response>> exchange(std::string target, std::string body);

  ApiAccess access_;
  Resolver resolver_;
  std::string roots_pem_;
  std::shared_ptr<ClientTls> tls_;
};

}  // namespace postern::kubernetes

// A socket that serves the control API over HTTP/1.1, or the part of it that anyone may see.
#pragma once

#include "app/control/api.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {

class ControlServer {
 public:
  using Started = Result<std::unique_ptr<ControlServer>>;

  struct Audience {
    std::optional<gid_t> group;  // let in besides this user
    bool is_public = false;      // anyone, for metrics and health alone
  };

  // The process's own, in the state directory.
  static Started start(const StateDirectory& state, ControlApi& api);
  // `group` is a name or a number, or empty for none.
  static Started start_at(const std::filesystem::path& path, const std::string& group,
                          ControlApi& api);
  static Started start_public(const Endpoint& endpoint, ControlApi& api);

  ControlServer(UniqueFd socket, std::unique_ptr<ExitKeeper> file, Audience audience,
                ControlApi& api);
  // Until then, clients wait in the kernel's queue.
  void begin_serving() { jobs_.spawn(accept_clients()); }
  std::optional<Endpoint> endpoint() const { return local_endpoint(listener_.fd()); }

 private:
  // A client that is waited for, and that gives way when there are too many.
  struct Waiting : detail::ListHook {
    bool is_dismissed = false;
    bool is_streaming = false;
    Signal dismissed;

    void dismiss();
    Task<> dismissal();
  };

  Task<> accept_clients();
  Task<> serve(UniqueFd client);
  Task<> converse(UniqueFd client, Waiting& waiting);
  Task<std::optional<OwnReply>> answer(ApiRequest request, Waiting& waiting);
  void wait_in(detail::HookList<Waiting>& queue, Waiting& waiting);

  Listener listener_;
  std::unique_ptr<ExitKeeper> file_;
  Audience audience_;
  ControlApi& api_;
  // Oldest first. One whose request is being handled is in neither.
  detail::HookList<Waiting> idle_;
  detail::HookList<Waiting> streaming_;
  Jobs jobs_;
};

}  // namespace postern

// A socket that serves the control API over HTTP/1.1, or the part of it that anyone may see.
#pragma once

#include "app/children/takeover_protocol.hpp"
#include "app/control/api.hpp"
#include "app/sessions/gate.hpp"
#include "proxy/io/sockets.hpp"

namespace postern {

struct ControlListener {
  UniqueFd socket;
  std::string path;                  // empty for TCP
  std::unique_ptr<ExitKeeper> file;  // null for TCP
  std::optional<gid_t> group;        // let in besides this user
};

class ControlServer {
 public:
  using PassClient = std::function<Task<>(PassedControlClient, UniqueFd)>;

  // What a process's servers share.
  struct Traffic {
    Gate gate;               // for each request
    PassClient pass_client;  // once that is given up
  };

  // Anyone may use the door for metrics, which has only those and health.
  ControlServer(ControlDoor door, ControlListener listener, ControlApi& api, Traffic& traffic)
      : door_(door),
        socket_(listener.socket.get()),
        listener_(std::move(listener)),
        api_(api),
        traffic_(traffic) {}

  // Until then, clients wait in the kernel's queue.
  void begin_serving();
  // Until it is left to a successor.
  int socket() const { return socket_; }
  const ControlListener& listener() const { return listener_; }

  void leave_to_successor();
  Task<> clients_gone() { return jobs_.join(); }
  void adopt(PassedControlClient client, UniqueFd socket);

 private:
  // A client that is waited for, and that gives way when there are too many.
  struct Waiting : detail::ListHook {
    bool is_dismissed = false;
    std::string stream;  // the target of a reply that goes on
    Gate::Pass pass;     // while a request is read and answered
    Signal dismissed;

    void dismiss();
    Task<> dismissal();
  };

  bool is_public() const { return door_ == ControlDoor::metrics; }
  Task<> accept_clients();
  Task<> serve(UniqueFd client, PassedControlClient past);
  Task<> converse(UniqueFd client, PassedControlClient past, Waiting& waiting);
  // These say whether the connection is to go to the successor.
  Task<bool> serve_requests(Socket& socket, const HttpService& service, Waiting& waiting);
  Task<bool> resume_stream(Socket& socket, const HttpService& service, std::string target);
  Task<> pass_on(Socket& socket, std::string stream);
  Task<std::optional<OwnReply>> answer(ApiRequest request, Waiting& waiting);
  void wait_in(detail::HookList<Waiting>& queue, Waiting& waiting);

  ControlDoor door_;
  int socket_;  // the task that accepts on it owns it
  ControlListener listener_;
  ControlApi& api_;
  Traffic& traffic_;
  // Oldest first. One whose request is being handled is in neither.
  detail::HookList<Waiting> idle_;
  detail::HookList<Waiting> streaming_;
  Jobs jobs_;
  Jobs accepting_;
};

}  // namespace postern

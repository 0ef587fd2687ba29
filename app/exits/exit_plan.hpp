// A session's exit as plain data, and the one place that turns it into sockets.
#pragma once

#include "proxy/ipc/session_messages.hpp"

namespace postern {

// The API takes this as it is, and a restart opens it again. Members that a later release adds
// must be optional.
struct ExitPlan {
  std::string type;                          // `listen`, `unix`, `pid`, `netns` or `vsock`
  std::optional<std::string> address;        // `HOST:PORT`, or a port on loopback
  std::optional<std::string> path;           // absolute
  std::optional<std::string> mode;           // of the socket file, in octal
  std::optional<std::vector<Cidr>> sources;  // the only ranges that clients may come from
  std::optional<SecretInTransit> password;   // never shown, and stored only sealed
  std::optional<std::string> proxy_url;      // how the sandbox reaches it, if not as the host does
  std::optional<int> pid;
  std::optional<std::string> tap;
  std::optional<std::string> tap_address;   // the guest's gateway, with its prefix
  std::optional<std::uint32_t> port;        // of vsock
  std::optional<std::string> owner;         // of the socket file: `UID` or `UID:GID`
  std::optional<std::string> namespace_id;  // noted by Postern, so that a restart takes no other
  std::optional<bool> namespace_made;       // noted by Postern, which then removes it at the end
};
BOOST_DESCRIBE_STRUCT(ExitPlan, (),
                      (type, address, path, mode, sources, password, proxy_url, pid, tap,
                       tap_address, port, owner, namespace_id, namespace_made))

struct Exit {
  ExitSettings settings;
  UniqueFd socket;
  bool on_host_network = false;  // so a sandbox could name it as a destination, which is refused
};

// Whatever must live as long as the session does in this process.
class ExitKeeper {
 public:
  virtual ~ExitKeeper() = default;
  // Finishes when the sandbox is gone, which ends the session.
  virtual Task<> sandbox_gone() { return forever(); }
  // The session has ended for good. Not called when the daemon stops, since it will come back.
  virtual void dismantle() {}
  // What a successor's keeper needs.
  virtual int descriptor() const = 0;
  // While another daemon has the exit too, the keeper's going removes nothing.
  void set_shared(bool shared) { is_shared_ = shared; }

 protected:
  bool is_shared() const { return is_shared_; }

 private:
  bool is_shared_ = false;
};

struct OpenedExit {
  ExitPlan plan;  // what opens this very exit again: with the port that it really got
  std::vector<Exit> sockets;
  std::string proxy_url;                       // empty if no URL names it
  std::map<std::string, std::string> details;  // for the `session` record
  std::unique_ptr<ExitKeeper> keeper;          // may be null
};

enum class ExitOpening { first, after_restart };

// Says what is wrong with the plan itself. Touches nothing.
Result<> check_exit_plan(const ExitPlan& plan);
// A new session's plan goes through `make_missing_namespace` first.
Task<Result<OpenedExit>> open_exit(ExitPlan plan, ExitOpening opening);

}  // namespace postern

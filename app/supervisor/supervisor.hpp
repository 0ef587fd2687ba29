// The trusted process: starts the broker and the proxy, opens sessions, and serves the control
// socket.
#pragma once

#include "app/supervisor/exit_plan.hpp"
#include "app/supervisor/held_credentials.hpp"
#include "app/supervisor/session_policy.hpp"

namespace postern {

// Whether a session comes back when the daemon does.
enum class Keeping {
  none,
  until_ended,
  with_serve_flags,  // if `serve` is given `--listen` again
};

// What a clone takes from its template.
struct Inheritance {
  std::map<std::string, std::string> placeholders;  // by credential
  std::vector<Hostname> names;
  std::vector<Rule> added_allow;
  std::vector<Rule> added_deny;
  CredentialHistory credential_history;
};

struct SessionRequest {
  std::string name;
  std::map<std::string, std::string> details;  // for the `session` record, which also gets the node
  std::vector<Exit> exits;     // sockets that the caller has made, if there is no `exit`
  std::string proxy_url;       // how the sandbox reaches its `proxy` exit
  std::string approval_scope;  // whose saved answers it uses and adds to; empty: nobody's
  std::optional<ExitPlan> exit;
  std::optional<OwnPolicy> policy;  // none: the config's
  std::map<std::string, std::string> labels;
  std::optional<std::chrono::milliseconds> ttl;
  std::string tenant;  // empty: the operator's own
  // Whether `session allow` may open addresses outside `network.grantable`, as `--allow` may.
  bool opens_any_address = true;
  Keeping keeping = Keeping::none;
  Inheritance inherited;
};

struct OpenedSession {
  std::string id;
  std::map<std::string, std::string> placeholders;  // by credential
  std::map<std::string, std::string> details;
};

// Somebody who can be asked. It hears of every open question when it is added, and of each later.
class Approver {
 public:
  virtual ~Approver() = default;
  virtual void question_opened(const Question& question) = 0;
  virtual void question_closed(const std::string& id) = 0;
};

class Supervisor {
 public:
  enum class Mode {
    run,    // its CA lives in memory
    serve,  // its CA is the config's, or is kept in the state directory
  };

  // A daemon opens its stored sessions, and `from_flags`, before its control socket.
  static Task<Result<std::unique_ptr<Supervisor>>> start(
      Config config, std::filesystem::path state_directory, Mode mode,
      std::optional<SessionRequest> from_flags = std::nullopt);
  ~Supervisor();

  const Config& config() const;
  const std::string& ca_certificate_pem() const;

  std::optional<OpenedSession> session_named(std::string_view name) const;
  // With the port that it really got.
  std::optional<Endpoint> metrics_endpoint() const;
  std::optional<Endpoint> pod_endpoint() const;

  Task<Result<OpenedSession>> open_session(SessionRequest request);
  Task<Result<SessionSummary>> end_session(std::string id);
  // Finishes once the session has ended, which `session end` can bring about at any time.
  Task<> session_ended(std::string id);

  void add_approver(Approver& approver);
  void remove_approver(Approver& approver);
  Task<Result<>> answer(std::string question_id, Answer answer, bool read_only, std::string by);

  // Gives every session the new policy, with the rules that were added to it. A failure changes
  // nothing. The CA and the audit directory stay as they were. A config that could not be read is
  // only reported.
  Task<Result<>> reload(Result<Config> config);

  // Finishes when the proxy or the broker has died.
  Task<Error> failure();
  // Closes every exit, and finishes when the open flows are over.
  Task<> drain();
  // Ends what is still open, and waits for both processes.
  Task<> stop();

 private:
  class State;
  explicit Supervisor(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace postern

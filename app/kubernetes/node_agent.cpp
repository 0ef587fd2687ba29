#include "app/kubernetes/node_agent.hpp"

#include "app/kubernetes/pod_listener.hpp"
#include "sandbox-glue/environment.hpp"

namespace postern {
namespace {

Result<HttpUrl> api_server_url(const KubernetesConfig& settings, const Environment& variables) {
  if (!settings.server.empty()) return HttpUrl::parse(settings.server);
  const auto host = Host::parse(value_of(variables, "KUBERNETES_SERVICE_HOST"));
  const auto port = value_of(variables, "KUBERNETES_SERVICE_PORT");
  if (!host || port.empty()) {
    return fail(
        "KUBERNETES_SERVICE_HOST and _PORT do not name the API server, as they do in a pod; set "
        "`kubernetes.server`");
  }
  return HttpUrl::parse(fmt::format("https://{}:{}", host->to_authority(), port));
}

}  // namespace

struct NodeAgent::State {
  State(Sessions& all, kubernetes::ApiAccess access, std::string name, EndedPods gone)
      : sessions(all),
        client(std::move(access), all.provisions.config.network),
        node(std::move(name)),
        ended(std::move(gone)),
        endpoint(all.provisions.config.kubernetes->listen) {}

  Sessions& sessions;
  kubernetes::ApiClient client;
  std::string node;
  EndedPods ended;  // these two until `start`
  UniqueFd socket;
  Endpoint endpoint;
  NodeStatus status;
  TurnAwayLog log{sessions.proxy, status};
  std::optional<PodSessions> pods;
  std::optional<PodListener> listener;
};

Result<std::unique_ptr<NodeAgent>> NodeAgent::open(Sessions& sessions,
                                                   const StateDirectory& state) {
  const KubernetesConfig& settings = *sessions.provisions.config.kubernetes;
  const Environment variables = process_environment();
  std::string node = settings.node.empty() ? value_of(variables, "NODE_NAME") : settings.node;
  if (node.empty()) {
    return fail("this node has no name; set NODE_NAME from `spec.nodeName`, or `kubernetes.node`");
  }
  auto server = api_server_url(settings, variables);
  if (!server) return pass(server);
  auto ended = EndedPods::load(state.path() / "ended-pods.json");
  if (!ended) return pass(ended);
  auto made = std::make_unique<State>(
      sessions, kubernetes::ApiAccess{std::move(*server), settings.token_file, settings.ca_file},
      std::move(node), std::move(*ended));
  if (auto checked = made->client.check(); !checked) return pass(checked);
  auto socket = listen_tcp(settings.listen);
  if (!socket) return pass(socket);
  made->endpoint = local_endpoint(socket->get()).value_or(settings.listen);
  made->socket = std::move(*socket);
  sessions.proxy.change_own_sockets({made->endpoint}, {});
  return std::unique_ptr<NodeAgent>(new NodeAgent(std::move(made)));
}

NodeAgent::NodeAgent(std::unique_ptr<State> state) : state_(std::move(state)) {}

NodeAgent::~NodeAgent() = default;

void NodeAgent::start() {
  State& state = *state_;
  state.pods.emplace(state.sessions, state.client, state.node, std::move(state.ended),
                     state.status);
  state.listener.emplace(std::move(state.socket), state.sessions.provisions.config,
                         state.sessions.proxy, *state.pods, state.log);
}

void NodeAgent::stop_listening() {
  state_->listener.reset();
  state_->log.flush();
}

Task<> NodeAgent::settled() {
  if (state_->pods) co_await state_->pods->settled();
}

const Endpoint& NodeAgent::endpoint() const {
  return state_->endpoint;
}

const NodeStatus& NodeAgent::status() const {
  return state_->status;
}

}  // namespace postern

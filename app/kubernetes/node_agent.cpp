#include "app/kubernetes/node_agent.hpp"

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
  auto made = std::make_unique<NodeAgent>(
      sessions, kubernetes::ApiAccess{std::move(*server), settings.token_file, settings.ca_file},
      std::move(node), std::move(*ended));
  if (auto checked = made->client_.check(); !checked) return pass(checked);
  auto socket = listen_tcp(settings.listen);
  if (!socket) return pass(socket);
  made->endpoint_ = local_endpoint(socket->get()).value_or(settings.listen);
  made->socket_ = std::move(*socket);
  sessions.proxy.change_own_sockets({made->endpoint_}, {});
  return made;
}

NodeAgent::NodeAgent(Sessions& sessions, kubernetes::ApiAccess access, std::string node,
                     EndedPods ended)
    : sessions_(sessions),
      client_(std::move(access), sessions.provisions.config.network),
      node_(std::move(node)),
      ended_(std::move(ended)),
      endpoint_(sessions.provisions.config.kubernetes->listen) {}

void NodeAgent::start() {
  pods_.emplace(sessions_, client_, node_, std::move(ended_), status_);
  listener_.emplace(std::move(socket_), sessions_.provisions.config, sessions_.proxy, *pods_, log_);
}

void NodeAgent::stop_listening() {
  listener_.reset();
  log_.flush();
}

Task<> NodeAgent::settled() {
  if (pods_) co_await pods_->settled();
}

}  // namespace postern
